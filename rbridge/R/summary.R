#' Print and summarise a result
#'
#' `print()` lists the largest scores, with one-sided p-values. `summary()` adds which are significant, the map's
#' diagnostics and how to read them. `glance()` describes the run in one row, with its `folds` and `n_repeats`.
#' LOCO draws nothing, so its `nsamples` is `NA`.
#'
#' @param x,object A result of [dfi()], or its summary.
#' @param max_rows The most features to print.
#' @param digits Significant digits.
#' @param level The intervals' coverage.
#' @param ... For `summary()`, options of [as.data.frame.dfi()].
#' @return `print()` returns its argument invisibly. `summary()` returns a list of class `summary.dfi`, with the
#'   full `table`, the `diagnostics` and the text that it prints. `glance()` returns a data frame.
#' @examplesIf unbraid_available()
#' result <- dfi(mag ~ ., data = quakes, learner = lm)
#' result
#' summary(result, multitest_method = "holm")
#' glance(result)
#' @export
summary.dfi <- function(object, ..., level = 0.95, max_rows = 40) {
  options <- inference_options(object, list(...), level)
  report <- ask_python(
    "summary",
    result = for_inference(object), options = options,
    max_rows = if (isTRUE(is.finite(max_rows))) max_rows
  )
  report$table <- with_alternative(report$table, options)
  structure(c(report, object["diagnostics"]), class = "summary.dfi")
}

#' @rdname summary.dfi
#' @export
print.summary.dfi <- function(x, ...) {
  wrapped <- function(text) paste(strwrap(text), collapse = "\n")
  heading <- paste(c(x$heading[1:2], strwrap(x$heading[-(1:2)])), collapse = "\n")
  cat(paste(c(heading, x$ranking, vapply(x$paragraphs, wrapped, "")), collapse = "\n\n"), "\n", sep = "")
  invisible(x)
}

#' @rdname summary.dfi
#' @export
print.dfi <- function(x, ..., max_rows = 20, digits = 3) {
  settings <- x$settings
  cat(
    "Feature importance for ", settings$model, ": ", settings$loss, if (!settings$labelled) " without labels",
    ", ", settings$rows, " rows", if (settings$folds) paste0(", ", settings$folds, " folds"),
    if (repeats_of(x) > 1) paste0(", repeated ", repeats_of(x), " times"), "\n\n",
    sep = ""
  )
  table <- as.data.frame(x)
  shown <- utils::head(table[order(table$ranking), ], max_rows)
  numbers <- format(zapsmall(as.matrix(shown[c("score", "se", "ci_lower", "ci_upper")]), digits + 1))
  cells <- cbind(numbers, format.pval(shown$pvalue, 2))
  dimnames(cells) <- list(shown[[1]], c("score", "se", "2.5 %", "97.5 %", paste(describe_sides(table), "p")))
  print(cells, quote = FALSE, right = TRUE)
  if (nrow(shown) < nrow(table)) cat("... and", nrow(table) - nrow(shown), "more\n")
  if ("POOR" %in% x$diagnostics[c("independence", "fidelity")]) cat("\nThe map fits poorly; see summary().\n")
  invisible(x)
}

# A result saved by 0.2.0 has no such setting.
repeats_of <- function(result) result$settings[["n_repeats"]] %||% 1L

#' @importFrom generics glance
#' @export
generics::glance

#' @rdname summary.dfi
#' @export
glance.dfi <- function(x, ...) {
  checks <- list(
    median_dcor = NA_real_, max_dcor = NA_real_, mmd = NA_real_,
    independence = NA_character_, fidelity = NA_character_
  )
  if (x$settings$method == "loco") x$settings$nsamples <- NA_integer_
  data.frame(
    x$settings[c("explainer", "model", "loss", "method", "nsamples", "folds")],
    n_repeats = repeats_of(x), evaluator = x$evaluator, nobs = nobs(x), features = length(x$feature_names),
    x$diagnostics[names(checks)] %||% checks
  )
}
