# Data on its way to and from Python, which reads and writes R's serialisation format.

pack <- function(value) serialize(value, NULL, xdr = FALSE, version = 2)

fail <- function(...) stop(..., call. = FALSE)

quoted <- function(names, most = 8) {
  shown <- paste0("'", utils::head(names, most), "'", collapse = ", ")
  if (length(names) > most) paste(shown, "and", length(names) - most, "more") else shown
}

`%||%` <- function(value, otherwise) if (is.null(value)) otherwise else value

as_frame <- function(columns, rows = NROW(columns[[1]])) {
  structure(columns, class = "data.frame", row.names = c(NA, -rows))
}

# What Python cannot carry of each column: its class, its attributes, and the levels that text stands for.
column_template <- function(column, other, name) {
  if (is.factor(column) || is.character(column)) {
    labels <- function(values) levels(as.factor(values))
    text <- is.character(column)
    levels <- union(labels(column), labels(other))
    return(list(levels = if (text) labels(levels) else levels, ordered = is.ordered(column), text = text))
  }
  numbers <- typeof(column) %in% c("logical", "integer", "double") && !inherits(column, "integer64")
  if (!numbers || NCOL(column) != 1) {
    fail(
      "column ", quoted(name), " is of class ", class(column)[1],
      "; each column must be one vector of numbers, dates, logical values, text or factor levels"
    )
  }
  kept <- attributes(column)
  list(attributes = kept[setdiff(names(kept), c("names", "dim", "dimnames"))], matrix = is.matrix(column))
}

frame_template <- function(frame, background = NULL) {
  templates <- lapply(names(frame), function(name) column_template(frame[[name]], background[[name]], name))
  stats::setNames(templates, names(frame))
}

# Bare numbers and factors.
flatten_frame <- function(frame, template) {
  flatten <- function(column, kept, name) {
    if (is.null(kept$levels) == (is.factor(column) || is.character(column))) {
      fail("column ", quoted(name), " is numeric in only one of data and background")
    }
    if (is.null(kept$levels)) {
      return(as.vector(unclass(column)))
    }
    column <- as.factor(column)
    codes <- match(levels(column), kept$levels)[as.integer(column)]
    as_factor(codes, replace(kept$levels, is.na(kept$levels), "<NA>"), kept$ordered)
  }
  as_frame(Map(flatten, as.list(frame)[names(template)], template, names(template)), nrow(frame))
}

as_factor <- function(codes, levels, ordered) {
  structure(codes, levels = levels, class = c(if (ordered) "ordered", "factor"))
}

# The reverse. Every batch gets each factor's full levels, however few of them it holds.
restore_frame <- function(frame, template, text_as_factors) {
  restore <- function(kept, column) {
    if (!is.null(kept$levels)) {
      codes <- as.integer(column)
      text <- kept$text && !text_as_factors
      return(if (text) kept$levels[codes] else as_factor(codes, kept$levels, kept$ordered))
    }
    if (length(kept$attributes)) attributes(column) <- kept$attributes
    if (kept$matrix) dim(column) <- c(length(column), 1L)
    column
  }
  as_frame(Map(restore, template, frame), nrow(frame))
}
