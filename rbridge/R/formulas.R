# Models that were fitted from a formula: their variables, and fitting them again.

used_variables <- function(terms) {
  variables <- as.list(attr(terms, "variables"))[-1]
  factors <- attr(terms, "factors")
  used <- c(if (length(factors)) which(rowSums(factors) > 0), attr(terms, "offset"))
  unique(unlist(lapply(variables[sort(used)], all.vars)))
}

# `changes` replaces arguments of the model's call when it is fitted again.
with_formula <- function(adapter, model, formula, context, changes = list(), classifies = FALSE) {
  call <- tryCatch(stats::getCall(model), error = function(condition) NULL)
  terms <- tryCatch(stats::terms(formula), error = function(condition) NULL) # a non-linear formula has none
  names <- union(all.vars(formula[[length(formula)]]), all.vars(call$offset))
  if (inherits(model, "nls")) names <- setdiff(names, names(stats::coef(model)))
  adapter$formula <- formula
  adapter$variables <- without_constants(names, terms, context)
  if (!is.null(model_terms(model))) {
    adapter["passengers"] <- list(setdiff(adapter$variables, c(used_variables(terms), all.vars(call$offset))))
  }
  env <- environment(formula) %||% context$env
  fitter <- fitting_function(call, env, environment(predict_method(model)))
  if (is.null(fitter) || length(formula) != 3) {
    return(adapter)
  }
  call <- match.call(fitter, call)
  takes_data <- any(c("data", "...") %in% names(formals(fitter)))
  slot <- if ("formula" %in% names(call)) "formula" else if (length(call) > 1 && "~" %in% all.names(call[[2]])) 2
  if (!takes_data || is.null(slot)) {
    return(adapter)
  }
  name <- if (is.name(call[[1]])) as.character(call[[1]])
  call[names(changes)] <- changes
  adapter$takes_weights <- "weights" %in% c(names(formals(fitter)), names(call))
  adapter$refit <- function(rows, y, weights, threads) {
    refuse_row_arguments(call, weights)
    training <- training_set(formula, rows, if (classifies) as.factor(y) else y, weights, env)
    if (!is.null(name)) assign(name, fitter, training$env)
    call[[slot]] <- training$formula
    call$data <- quote(.rows)
    call$weights <- if (!is.null(weights)) quote(.weights)
    adapt_model(evaluate_refit(call, training$env), context)
  }
  adapter
}

# Drops names like k in poly(x, k): no column and no term, but a few values in the formula's environment.
without_constants <- function(names, terms, context) {
  variables <- c(context$columns, as.character(as.list(attr(terms, "variables"))[-1]))
  is_constant <- function(name) {
    value <- get0(name, attr(terms, ".Environment") %||% context$env)
    !name %in% variables && is.atomic(value) && length(value) %in% 1:50
  }
  Filter(Negate(is_constant), names)
}

# A call may name a function that its package does not export, or whose package is not attached.
fitting_function <- function(call, env, package) {
  found_in <- function(env) tryCatch(eval(call[[1]], env), error = function(condition) NULL)
  if (is.call(call)) Find(is.function, list(found_in(env), found_in(package)))
}

# These arguments describe the original rows, so they cannot follow the rows into a fold.
refuse_row_arguments <- function(call, weights, weights_name = "weights") {
  if (!is.null(call[[weights_name]]) && is.null(weights)) {
    fail("the model was fitted with weights; to refit it in each fold, give them as sample_weight")
  }
  tied <- intersect(names(call), c("subset", "foldid", "inbag", "mustart", "etastart"))
  if (length(tied)) {
    fail("a model that was fitted with ", quoted(tied), " cannot be refitted in each fold; fit it without")
  }
}

evaluate_refit <- function(call, env) {
  tryCatch(eval(call, env), error = function(condition) {
    condition$message <- paste("while refitting the model in a fold:", conditionMessage(condition))
    condition$call <- NULL
    stop(condition)
  })
}

# A formula whose environment holds `.rows` and `.weights`. The outcome is already on the model's scale, so
# a response such as log(y) gives way to a column of its own.
training_set <- function(formula, rows, y, weights, env) {
  formula <- stats::formula(formula)
  response <- formula[[2]]
  parts <- all.vars(response)
  plain <- is.call(response) && length(response) == 3 && all(vapply(as.list(response)[-1], is.name, TRUE))
  if (inherits(y, "Surv") && plain && !any(parts %in% names(rows))) {
    rows[parts] <- list(y[, "time"], y[, "status"])
    formula[[2]] <- bquote(survival::Surv(.(as.name(parts[1])), .(as.name(parts[2]))))
  } else {
    formula[[2]] <- if (is.name(response)) response else quote(.outcome)
    rows[[as.character(formula[[2]])]] <- y
  }
  environment(formula) <- list2env(list(.rows = rows, .weights = weights), parent = env)
  list(formula = formula, env = environment(formula))
}
