# What the server needs from a model. A new kind of model is one more function that returns an adapter.

#   task             "regression", "probability", "risk" (a log hazard ratio) or "unknown"
#   classes          the labels of the predicted probabilities
#   variables        the columns that the model reads, where it says
#   passengers       those of them that it demands and ignores, like id in y ~ . - id
#   formula          the source of the response
#   predict          function(rows); NULL until the model is fitted
#   structure        function() giving coefficients or a forest over the columns of design(rows), and a link
#   refit            function(rows, y, weights, threads) giving another adapter
#   at_horizon       function(horizon) giving predict and structure for the chance of surviving that long
#   text_as_factors  whether text must arrive as factors that hold every level
#   caveats          warnings for the user
new_adapter <- function(name, task, ...) {
  defaults <- list(
    name = name, task = task, classes = NULL, variables = NULL, passengers = NULL, formula = NULL,
    predict = NULL, structure = NULL, design = NULL, refit = NULL, at_horizon = NULL,
    takes_weights = FALSE, text_as_factors = FALSE, caveats = NULL
  )
  utils::modifyList(defaults, list(...), keep.null = TRUE)
}

adapt_model <- function(model, context) {
  if (is.function(model) && !is.object(model)) {
    return(adapt_function(model, context))
  }
  adapt <- if (inherits(model, "ranger")) {
    adapt_ranger
  } else if (inherits(model, c("glmnet", "cv.glmnet"))) {
    adapt_glmnet
  } else if (inherits(model, "coxph")) {
    adapt_coxph
  } else if (inherits(model, "survreg")) {
    adapt_survreg
  } else if (inherits(model, "lm")) {
    adapt_lm
  } else {
    adapt_other
  }
  adapt(model, context)
}

need_package <- function(package, purpose = "this model") {
  if (!requireNamespace(package, quietly = TRUE)) {
    fail(purpose, " needs the package ", package, ": install.packages(\"", package, "\")")
  }
}

# predict(), with the user's arguments before ours. An error's call shows names, not the model and its data.
call_predict <- function(model, rows, context, ...) {
  arguments <- utils::modifyList(list(...), as.list(context$predict_args))
  do.call(stats::predict, c(list(quote(model), quote(rows)), arguments))
}

outcome_classes <- function(context) levels(context$outcome)

adapt_function <- function(model, context) {
  new_adapter(
    "function", "unknown",
    classes = outcome_classes(context),
    predict = function(rows) do.call("model", c(list(quote(rows)), context$predict_args))
  )
}

predict_method <- function(model) {
  Find(is.function, lapply(.class2(model), function(class) {
    utils::getS3method("predict", class, optional = TRUE, envir = asNamespace("stats"))
  }))
}

adapt_other <- function(model, context) {
  if (is.null(predict_method(model))) {
    fail(
      "there is no predict method for a model of class ", quoted(class(model)),
      "; if a package provides the method, load it with library()"
    )
  }
  formula <- tryCatch(stats::formula(model), error = function(condition) NULL)
  if (!inherits(formula, "formula") || "." %in% all.vars(formula)) formula <- model_terms(model)
  response <- attr(model_terms(model), "dataClasses")[1]
  classifies <- is.factor(context$outcome) || any(response %in% c("factor", "ordered", "character"))
  chosen <- NULL
  adapter <- new_adapter(
    class(model)[1], if (classifies) "probability" else "unknown",
    classes = outcome_classes(context),
    caveats = if (inherits(context$outcome, "Surv") && list(context$loss) %in% list("auto", "cox")) {
      "this model's predictions are taken as log hazard ratios; if they are not, pass a function that gives those"
    },
    predict = function(rows) {
      chosen <<- chosen %||% prediction_type(model, rows, context, classifies)
      do.call(call_predict, c(list(quote(model), quote(rows), quote(context)), chosen))
    }
  )
  if (is.null(formula)) adapter else with_formula(adapter, model, formula, context, classifies = classifies)
}

model_terms <- function(model) {
  terms <- tryCatch(stats::terms(model), error = function(condition) NULL)
  if (inherits(terms, "terms")) terms
}

# predict methods disagree on how to ask for probabilities, or for the scale of the response.
prediction_type <- function(model, rows, context, classifies) {
  for (type in c(if (classifies) c("prob", "probs", "raw"), "response")) {
    found <- tryCatch(
      suppressWarnings(unwrapped(call_predict(model, rows, context, type = type))),
      error = function(condition) NULL
    )
    if (is.numeric(found) && NROW(found) == nrow(rows)) {
      return(list(type = type))
    }
  }
  list()
}

unwrapped <- function(predictions) {
  if (is.data.frame(predictions)) {
    names(predictions) <- sub("^\\.pred_", "", names(predictions))
    return(if (ncol(predictions) == 1) predictions[[1]] else as.matrix(predictions))
  }
  if (is.list(predictions)) {
    known <- intersect(c("posterior", "predictions", "predicted", "fit"), names(predictions))
    return(if (length(known)) predictions[[known[1]]] else predictions)
  }
  if (isS4(predictions)) as.matrix(predictions) else predictions
}

# A numeric matrix, with what its columns mean.
read_predictions <- function(predictions, adapter) {
  predictions <- unwrapped(predictions)
  task <- adapter$task
  classes <- adapter$classes
  if (is.factor(predictions) || is.character(predictions)) {
    task <- "label"
    classes <- union(classes, levels(predictions))
    if (!length(classes)) fail("the model predicts text; it must return numbers, or a factor")
    predictions <- outer(as.character(predictions), classes, "==")
  } else if (!is.numeric(predictions) && !is.logical(predictions)) {
    fail("the model must predict numbers or a factor, not an object of class ", quoted(class(predictions)))
  } else if (names_classes(predictions, classes)) {
    classes <- colnames(predictions)
  }
  list(predictions = matrix(as.double(predictions), NROW(predictions)), task = task, classes = classes)
}

names_classes <- function(predictions, classes) {
  labels <- if (is.matrix(predictions)) colnames(predictions)
  length(labels) > 1 && !is.numeric(classes) && all(classes %in% labels)
}
