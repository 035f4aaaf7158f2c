#' Intervals and tests
#'
#' Two-sided intervals, and one-sided tests of whether importance exceeds a margin. The default table, `coef()`,
#' `vcov()` and `nobs()` are read from the result; anything else is computed by Python.
#'
#' A 95% interval lies above the margin exactly when the one-sided p-value is below 0.025. It need not be symmetric,
#' and for a refitted model `zscore` uses the standard error under the null hypothesis, not `se`.
#'
#' @param x,object A result of [dfi()].
#' @param parm Names or positions of the features, or groups, to report.
#' @param level,conf.level The intervals' coverage. Tests are at one minus this.
#' @param conf.int Whether to include the intervals.
#' @param row.names,optional Ignored.
#' @param ... Options of Python's `conf_int`:
#'   * `groups`: report sums over groups, given as a named list of features or one label for each feature.
#'   * `margin`: the importance under the null hypothesis. `alternative`: `"greater"`, `"less"` or
#'     `"two-sided"`.
#'   * `multitest_method`: a correction such as `"holm"`, `"bonferroni"` or `"fdr_bh"` (`"BH"` and `"BY"` work
#'     too). Or `simultaneous = TRUE` for intervals that all cover together.
#'   * `features`: report, and correct for, only these. `target = "Z"`: the latents.
#'   * `threshold_null` and `var_floor_c`.
#' @return `as.data.frame()` gives the feature or group, `score`, `se`, `ci_lower`, `ci_upper`, `zscore`,
#'   `pvalue`, `reject_null` and `ranking`, with `pvalue_adj` when corrected. The last column, `alternative`, is
#'   `"greater"` or `"less"` for a one-sided p-value, and otherwise `"two.sided"`. `tidy()` gives these under
#'   broom's names. `confint()` and `vcov()` give labelled matrices, and `coef()` a named vector.
#' @examplesIf unbraid_available()
#' result <- dfi(mag ~ ., data = quakes, learner = lm)
#' coef(result)
#' confint(result, level = 0.9)
#' tidy(result, multitest_method = "holm")
#' as.data.frame(result, groups = list(place = c("lat", "long", "depth")), margin = 0.001)
#' @export
as.data.frame.dfi <- function(x, row.names = NULL, optional = FALSE, ..., level = 0.95) { # nolint: object_name.
  # data.frame() passes stringsAsFactors to every method.
  options <- list(...)
  options$stringsAsFactors <- NULL # nolint: object_name.
  options <- inference_options(x, options, level)
  table <- if (length(options)) ask_python("intervals", result = for_inference(x), options = options) else x$table
  with_alternative(table, options)
}

# Names the test in a last column, spelled as R's own tests spell it.
with_alternative <- function(table, options) {
  table$alternative <- chartr("-", ".", options[["alternative"]] %||% "greater")
  table
}

describe_sides <- function(table) if (table$alternative[1] == "two.sided") "two-sided" else "one-sided"

inference_options <- function(result, options, level = 0.95) {
  if (!is.numeric(level) || !isTRUE(level > 0 & level < 1)) fail("level must be a number between 0 and 1")
  if (level != 0.95) options <- c(options, alpha = signif(1 - level, 12))
  r_spellings <- c(BH = "fdr_bh", fdr = "fdr_bh", BY = "fdr_by", hochberg = "simes-hochberg", two.sided = "two-sided")
  for (name in intersect(names(options), c("multitest_method", "alternative"))) {
    if (isTRUE(options[[name]] %in% names(r_spellings))) options[[name]] <- r_spellings[[options[[name]]]]
  }
  python_options(Filter(Negate(is.null), options), result$feature_names)
}

for_inference <- function(result) {
  if (!inherits(result, "dfi")) fail("expected a result of dfi(), not an object of class ", quoted(class(result)))
  unclass(result)[setdiff(names(result), c("table", "ueifs_X", "ueifs_Z", "weights"))]
}

#' @rdname as.data.frame.dfi
#' @export
coef.dfi <- function(object, ...) {
  table <- as.data.frame(object, ...)
  stats::setNames(table$score, table[[1]])
}

#' @rdname as.data.frame.dfi
#' @export
confint.dfi <- function(object, parm, level = 0.95, ...) {
  table <- as.data.frame(object, ..., level = level)
  alpha <- list(...)[["alpha"]] %||% (1 - level)
  tails <- paste(format(100 * c(alpha / 2, 1 - alpha / 2), trim = TRUE, scientific = FALSE, digits = 3), "%")
  limits <- matrix(c(table$ci_lower, table$ci_upper), ncol = 2, dimnames = list(table[[1]], tails))
  if (missing(parm)) {
    return(limits)
  }
  parm <- feature_names(parm, table[[1]], "parm")
  if (!all(parm %in% table[[1]])) fail("parm names ", quoted(setdiff(parm, table[[1]])), ", which is unknown")
  limits[parm, , drop = FALSE]
}

#' @rdname as.data.frame.dfi
#' @export
vcov.dfi <- function(object, ...) {
  options <- inference_options(object, list(...))
  if (!length(options)) {
    return(crossprod(object$errors_X))
  }
  ask_python("covariance", result = for_inference(object), options = options)
}

#' @rdname as.data.frame.dfi
#' @importFrom stats coef confint nobs vcov
#' @export
nobs.dfi <- function(object, ...) length(object$rows)

#' @importFrom generics tidy
#' @export
generics::tidy

#' @rdname as.data.frame.dfi
#' @export
tidy.dfi <- function(x, conf.int = TRUE, conf.level = 0.95, ...) { # nolint: object_name.
  table <- as.data.frame(x, ..., level = conf.level)
  columns <- c(
    term = names(table)[1], estimate = "score", std.error = "se", statistic = "zscore", p.value = "pvalue",
    if (conf.int) c(conf.low = "ci_lower", conf.high = "ci_upper"),
    if (!is.null(table$pvalue_adj)) c(adj.p.value = "pvalue_adj"),
    alternative = "alternative"
  )
  stats::setNames(table[columns], names(columns))
}

#' Compare features, or results
#'
#' `contrast_dfi()` tests whether one feature, or set of features, matters more than another. `compare_dfi()`
#' tabulates several results together. The p-values are one-sided unless `alternative = "two.sided"`, and the
#' column `alternative` says which.
#'
#' @param x A result of [dfi()].
#' @param first,second Names or positions of features.
#' @param level The intervals' coverage.
#' @param ... For `compare_dfi()`, named results. For both, options of [as.data.frame.dfi()]; a contrast takes
#'   `alternative`, `margin` and `target`.
#' @return A data frame like that of [as.data.frame.dfi()]: one row for the first importance minus the second,
#'   or one for each result and feature, with the result's name in the column `result`.
#' @examplesIf unbraid_available()
#' shared <- dfi(mag ~ ., data = quakes, learner = lm)
#' contrast_dfi(shared, "stations", c("lat", "long"))
#'
#' needed <- dfi(mag ~ ., data = quakes, learner = lm, explainer = "conditional")
#' compare_dfi(shared = shared, needed = needed, multitest_method = "holm")
#' @export
compare_dfi <- function(..., level = 0.95) {
  arguments <- list(...)
  written <- vapply(as.list(substitute(list(...)))[-1], function(code) deparse(code, nlines = 1), "")
  given <- names(arguments) %||% character(length(arguments))
  names(arguments) <- ifelse(nzchar(given), given, written)
  is_result <- vapply(arguments, inherits, TRUE, "dfi") | !nzchar(given)
  results <- lapply(arguments[is_result], for_inference)
  if (!length(results) || anyDuplicated(names(results))) fail("give results of dfi(), each under its own name")
  options <- inference_options(results[[1]], arguments[!is_result], level)
  tables <- lapply(ask_python("compare", results = results, options = options), with_alternative, options)
  do.call(rbind, unname(Map(function(name, table) cbind(result = name, table), names(tables), tables)))
}

#' @rdname compare_dfi
#' @export
contrast_dfi <- function(x, first, second, ..., level = 0.95) {
  result <- for_inference(x)
  options <- inference_options(x, list(...), level)
  table <- ask_python(
    "contrast",
    result = result, options = options,
    first = feature_names(first, x$feature_names, "first"),
    second = feature_names(second, x$feature_names, "second")
  )
  with_alternative(table, options)
}
