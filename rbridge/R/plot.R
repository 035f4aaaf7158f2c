#' Plot a result
#'
#' Scores with their intervals, largest first. A filled point is significant. The test is one-sided by default,
#' and the line below the axis says which.
#'
#' @param x A result of [dfi()].
#' @param ... Options of [as.data.frame.dfi()], such as `groups` or `multitest_method`.
#' @param max_rows The most features to show.
#' @param main,xlab,col The title, the axis label and the colour.
#' @return The plotted rows, invisibly.
#' @examplesIf unbraid_available()
#' plot(dfi(mag ~ ., data = quakes, learner = lm), multitest_method = "holm")
#' @export
plot.dfi <- function(x, ..., max_rows = 25, main = NULL, xlab = NULL, col = "#0072B2") {
  table <- as.data.frame(x, ...)
  shown <- utils::head(table[order(table$ranking), ], max_rows)
  heights <- rev(seq_len(nrow(shown)))
  margin <- list(...)[["margin"]] %||% 0

  label_width <- max(graphics::strwidth(shown[[1]], "inches")) + 0.4
  margins <- replace(graphics::par("mai"), 2, min(label_width, graphics::par("fin")[1] / 2))
  if (is.null(main)) margins[3] <- 0.2
  saved <- graphics::par(mai = margins)
  on.exit(graphics::par(saved))

  graphics::plot.new()
  graphics::plot.window(range(0, margin, shown$ci_lower, shown$ci_upper), c(0.5, nrow(shown) + 0.5))
  graphics::abline(h = heights, col = "grey92")
  graphics::abline(v = margin, col = "grey40", lty = 2)
  graphics::segments(shown$ci_lower, heights, shown$ci_upper, heights, col = col, lwd = 2)
  graphics::points(shown$score, heights, pch = 21, col = col, bg = ifelse(shown$reject_null, col, "white"))
  graphics::axis(1)
  graphics::mtext(shown[[1]], side = 2, at = heights, las = 1, line = 0.5, cex = graphics::par("cex"))
  graphics::title(main = main, xlab = xlab %||% paste0("Importance (", gsub("_", " ", x$settings$loss), ")"))
  graphics::title(sub = paste0("Filled: significant (", describe_sides(table), ")"), cex.sub = 0.8)
  invisible(shown)
}
