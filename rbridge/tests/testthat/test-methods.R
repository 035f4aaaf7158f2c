result <- dfi(lm(y ~ a + b + noise + site, train), held_out, cv = "prefit", random_state = 0)

test_that("intervals, covariances and tests agree with base R", {
  expect_equal(sqrt(diag(vcov(result))), result$se_X)
  expect_equal(colMeans(result$ueifs_X), coef(result))
  expect_identical(nobs(result), 200L)
  expect_equal(confint(result), confint.default(result))
  expect_equal(confint(result, c("site", "a"), 0.8), confint.default(result, c("site", "a"), 0.8))
  expect_equal(confint(result, 2), confint.default(result, 2))
  table <- tidy(result, margin = 0.1, multitest_method = "BH")
  expect_equal(table$p.value, pnorm((0.1 - table$estimate) / table$std.error))
  expect_equal(table$adj.p.value, p.adjust(table$p.value, "BH"))
  expect_equal(coef(result, target = "Z"), result$phi_Z)
})

test_that("groups and contrasts are sums and differences", {
  sums <- rbind(pair = c(1, 1, 0, 0), rest = c(0, 0, 1, 1))
  codings <- list(
    list(pair = c("a", "b"), rest = 3:4), c("pair", "pair", "rest", "rest"),
    c(b = "pair", site = "rest", a = "pair", noise = "rest")
  )
  for (groups in codings) {
    expect_equal(coef(result, groups = groups), drop(sums %*% coef(result)))
    expect_equal(vcov(result, groups = groups), sums %*% vcov(result) %*% t(sums))
  }
  difference <- c(1, -1, -1, 0)
  contrast <- contrast_dfi(result, "a", 2:3)
  expect_equal(contrast$score, sum(difference * coef(result)))
  expect_equal(contrast$se^2, drop(difference %*% vcov(result) %*% difference))
})

test_that("bad questions are named", {
  expect_error(tidy(result, groups = list(pair = c("a", "nose"))), "did you mean 'noise'")
  expect_error(tidy(result, groups = list(pair = 9)), "beyond the 4 features")
  expect_error(tidy(result, margins = 1), "did you mean 'margin'")
  expect_error(confint(result, "z"), "parm names 'z'")
  expect_error(confint(result, level = 95), "between 0 and 1")
})

test_that("tables have the expected columns", {
  expect_named(tidy(result), c("term", "estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high"))
  expect_identical(data.frame(result), as.data.frame(result))
  row <- glance(result)
  expect_identical(as.list(row[c("nobs", "mmd")]), list(nobs = 200L, mmd = result$diagnostics$mmd))
  other <- explain(lm(y ~ a + b + noise + site, train), explainer = "conditional")
  expect_named(glance(other), names(row))
  both <- compare_dfi(result, needed = other, margin = 0.1)
  expect_identical(unique(both$result), c("result", "needed"))
  expect_equal(both$pvalue, c(tidy(result, margin = 0.1)$p.value, tidy(other, margin = 0.1)$p.value))
})

test_that("print, summary and plot show the ranking", {
  expect_output(expect_identical(expect_invisible(print(result, max_rows = 1)), result), "\na .*3 more")
  report <- summary(result, multitest_method = "holm")
  expect_identical(report$table, as.data.frame(result, multitest_method = "holm"))
  expect_output(expect_invisible(print(report)), "corrected.*\\(holm\\).*Latent independence")
  expect_false(any(grepl("Explainer", capture.output(report))))
  pdf(NULL)
  on.exit(dev.off())
  margins <- par("mai")
  expect_identical(plot(result)$feature, names(sort(coef(result), decreasing = TRUE)))
  expect_identical(par("mai"), margins)
})

test_that("LOCO reports no draws", {
  refitted <- dfi(y ~ a + b, train, learner = lm, explainer = "loco")
  expect_false(any(grepl("draws|Monte", capture.output(summary(refitted)))))
  expect_identical(c(glance(refitted)$nsamples, glance(result)$nsamples), c(NA, result$settings$nsamples))
})

test_that("one feature is enough for every method", {
  single <- dfi(lm(y ~ a, train), held_out, cv = "prefit")
  expect_equal(confint(single, level = 0.9), confint.default(single, level = 0.9))
  expect_output(print(single), "\na ")
  expect_output(print(summary(single)), "1 of\\s+1")
})

test_that("a result is plain data that works in a new R process", {
  expect_true(all(rapply(unclass(result), is.atomic, how = "unlist")))
  file <- tempfile(fileext = ".rds")
  saveRDS(result, file)
  printed <- in_new_process(c(
    sprintf("file <- %s; result <- readRDS(file)", deparse1(file)),
    "limits <- confint(result)",
    "stopifnot(!reticulate::py_available())",
    "saveRDS(list(limits, confint(result, level = 0.9, simultaneous = TRUE)), file)"
  ))
  expect_identical(printed, character())
  expect_equal(readRDS(file), list(confint(result), confint(result, level = 0.9, simultaneous = TRUE)))
})

test_that("a result saved by 0.2.0 still prints and gives its intervals", {
  saved <- readRDS(test_path("fixtures", "result-0.2.0.rds"))
  expect_output(print(saved), "Feature importance for lm")
  expect_output(print(summary(saved)), "1 of 3 are above 0")
  expect_match(summary(saved)$paragraphs, 'dfi(explainer = "conditional")', fixed = TRUE, all = FALSE)
  expect_equal(unname(confint(saved, level = 0.9)["a", ]), c(0.31283126868, 0.76495821988), tolerance = 1e-9)
})

test_that("the summary names a feature that may be under-credited, and advises in R's words", {
  set.seed(1)
  curved <- data.frame(a = rnorm(500))
  curved$b <- curved$a^2 + 0.5 * rnorm(500)
  result <- dfi(function(rows) rows$a, curved, random_state = 0)
  expect_identical(result$diagnostics$under_credited, "b")
  expect_match(summary(result)$paragraphs, 'under-credited. Try dfi(map = "flow")', fixed = TRUE, all = FALSE)
})
