# Reads the outcome, the features and the per-row arguments of dfi() from the data.

as_table <- function(data, adapter, name) {
  if (inherits(data, "Matrix")) data <- as.matrix(data)
  if (!is.data.frame(data) && !is.matrix(data)) {
    fail(name, " must be a data frame or a matrix, not an object of class ", quoted(class(data)))
  }
  frame <- as.data.frame(named_for(data, adapter))
  repeated <- names(frame)[duplicated(names(frame))]
  if (length(repeated)) fail(name, " has more than one column named ", quoted(repeated))
  frame
}

# A column's name, or one value for each row.
per_row <- function(value, data, name) {
  if (is_column_name(value, data)) {
    require_columns(data, value)
    if (length(value) > 1) fail(name, " must name one column")
    value <- data[[value]]
  }
  if (!is.null(value) && NROW(value) != nrow(data)) {
    fail(name, " has ", NROW(value), " entries, but data has ", nrow(data), " rows")
  }
  if (anyNA(value)) {
    rows <- which(rowSums(as.matrix(is.na(value))) > 0)
    fail(name, " is missing in ", length(rows), " rows, the first being row ", rows[1])
  }
  value
}

is_column_name <- function(value, data) is.character(value) && length(value) <= 2 && nrow(data) > 2

named_columns <- function(data, ...) unlist(Filter(function(value) is_column_name(value, data), list(...)))

# The outcome's `values`, and the `columns` that it came from.
find_outcome <- function(y, data, formula, env) {
  response <- if (length(formula) == 3) formula[[2]]
  columns <- intersect(all.vars(response), names(data))
  if (isFALSE(y) || (is.null(y) && !length(columns))) {
    return(list(values = NULL, columns = columns))
  }
  # A model of log(price) must be scored against log(price), even when y names the column.
  if (is.null(y) || (is_column_name(y, data) && setequal(y, columns))) {
    y <- evaluate_response(response, data, environment(formula) %||% env)
  } else if (is_column_name(y, data)) {
    require_columns(data, y)
    columns <- union(columns, y)
    y <- if (length(y) == 2) as_survival(data[[y[1]]], data[[y[2]]]) else data[[y]]
  }
  list(values = per_row(if (is.data.frame(y) && ncol(y) == 1) y[[1]] else y, data, "y"), columns = columns)
}

as_survival <- function(...) {
  need_package("survival", "a survival outcome")
  survival::Surv(...)
}

evaluate_response <- function(response, data, env) {
  absent <- Filter(function(name) length(get0(name, env)) != 1 || is.function(get0(name, env)), all.vars(response))
  require_columns(data, absent)
  eval(response, data, list2env(list(Surv = as_survival), parent = env))
}

# Labels as a factor of the classes that occur, numbers without attributes, or a Surv object.
tidy_outcome <- function(y) {
  if (inherits(y, "Surv")) {
    if (attr(y, "type") != "right") fail("a survival outcome must be right-censored, as in Surv(time, status)")
    return(y)
  }
  if (is.character(y) || is.factor(y)) {
    return(if (nlevels(y) == 2) y else droplevels(as.factor(y)))
  }
  if (NCOL(y) > 1) as.matrix(y) else as.vector(unclass(y))
}

# A binomial glm also takes a matrix of successes and failures, or a factor whose first level is failure.
binomial_outcome <- function(y, weights) {
  if (is.matrix(y) && ncol(y) == 2) {
    trials <- rowSums(y)
    return(list(y = y[, 1] / pmax(trials, 1e-300), weights = trials * (weights %||% 1)))
  }
  list(y = if (nlevels(y) > 2) y != levels(y)[1] else y, weights = weights)
}

python_outcome <- function(y) {
  if (inherits(y, "Surv")) list(time = unname(y[, "time"]), event = unname(y[, "status"])) else unname(y)
}

# The columns to send, in the data's order.
choose_columns <- function(data, adapter, features, adjust, taken) {
  features <- feature_names(features, names(data), "features")
  require_columns(data, c(adapter$variables, features, if (is.character(adjust)) adjust))
  leaked <- intersect(features, taken)
  if (length(leaked)) fail("features holds ", quoted(leaked), ", which is the outcome, a weight or a cluster")
  chosen <- features %||% adapter$variables %||% setdiff(names(data), taken)
  left_out <- setdiff(adapter$variables, c(chosen, adapter$passengers, adjust))
  if (length(left_out)) {
    fail("features must hold all of the model's variables, but lacks ", quoted(left_out), "; see adjust")
  }
  columns <- intersect(names(data), c(chosen, adapter$variables, if (is.character(adjust)) adjust))
  if (!length(columns)) fail("there are no features to explain")
  columns
}

# R's generator supplies the seed, so that set.seed() governs the result.
choose_seed <- function(random_state) random_state %||% sample.int(.Machine$integer.max, 1)

read_job <- function(model, data, y, learner, sample_weight, clusters, context) {
  unfitted <- inherits(model, "formula")
  if (!is.null(learner) && !(unfitted && is.function(learner))) {
    fail("learner must be a function, and goes with a formula in place of a fitted model")
  }
  # The model names its outcome, and the outcome then tells the model's adapter what its classes are.
  adapter <- if (!unfitted) adapt_model(model, context)
  data <- as_table(data, adapter, "data")
  outcome <- find_outcome(y, data, if (unfitted) model else adapter$formula, context$env)
  taken <- c(outcome$columns, named_columns(data, sample_weight, clusters))
  read <- list(y = tidy_outcome(outcome$values), weights = as.vector(per_row(sample_weight, data, "sample_weight")))
  if (inherits(model, "glm") && is_binomial(model$family)) read <- binomial_outcome(read$y, read$weights)
  context$outcome <- read$y
  context$columns <- names(data)
  if (unfitted) {
    if (is.null(read$y)) fail("a formula needs a response that is in data, as in outcome ~ .")
    adapter <- adapt_formula(model, data[setdiff(names(data), taken)], learner, context)
  } else {
    if (is.null(y) && is.null(read$y) && is.object(model)) {
      message("The model's response was not found in data, so the scores say what moves its predictions; see y.")
    }
    adapter <- adapt_model(model, context)
  }
  clusters <- per_row(clusters, data, "clusters")
  list(
    adapter = adapter, context = context, data = data, taken = taken, y = read$y, weights = read$weights,
    clusters = if (!is.null(clusters)) match(clusters, unique(clusters))
  )
}
