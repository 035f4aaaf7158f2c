# A formula that is yet to be fitted, by the user's function or by the default forest.

adapt_formula <- function(formula, data, learner, context) {
  if (length(formula) != 3) fail("the formula needs a response, as in outcome ~ .")
  terms <- stats::terms(formula, data = data, simplify = TRUE)
  formula <- stats::formula(terms)
  y <- context$outcome
  classifies <- is.factor(y) || is.logical(y) || (is.null(learner) && is.vector(y) && all(y %in% 0:1))
  variables <- without_constants(used_variables(terms), terms, context)
  if (!length(variables)) fail("the formula has no features")
  new_adapter(
    if (is.null(learner)) "ranger" else "learner", if (classifies) "probability" else "unknown",
    formula = formula,
    variables = variables,
    takes_weights = is.null(learner) || "weights" %in% names(formals(learner)),
    refit = function(rows, y, weights, threads) {
      rows <- rows[names(rows) %in% variables] # not bystanders, or columns that are only adjusted for
      if (is.null(learner)) {
        return(default_forest(rows, if (classifies) as.factor(y) else y, weights, threads, context))
      }
      adapt_model(call_learner(learner, formula, rows, y, weights), context)
    }
  )
}

call_learner <- function(learner, formula, rows, y, weights) {
  training <- training_set(formula, rows, y, weights, environment(formula))
  wanted <- setdiff(names(formals(learner)), c("weights", "..."))
  call <- if (identical(wanted[1:2], c("x", "y"))) {
    quote(learner(.x, .y))
  } else if (length(wanted) == 1 && !"..." %in% names(formals(learner))) {
    quote(learner(.rows))
  } else if ("data" %in% wanted || "..." %in% names(formals(learner))) {
    bquote(learner(.(training$formula), data = .rows))
  } else {
    bquote(learner(.(training$formula), .rows))
  }
  if (!is.null(weights)) call$weights <- quote(.weights)
  eval(call, list2env(list(learner = learner, .x = rows, .y = y), training$env))
}

default_forest <- function(rows, y, weights, threads, context) {
  need_package("ranger", "the default forest")
  fill <- gap_filler(rows)
  if (is.matrix(y) && !inherits(y, "Surv")) fail("the default forest takes one outcome; give a learner")
  survival <- inherits(y, "Surv")
  model <- ranger::ranger(
    x = fill(rows), y = if (survival) coarsened(y) else y, case.weights = weights, probability = is.factor(y),
    mtry = max(ceiling(ncol(rows) / 3), floor(sqrt(ncol(rows)))), min.node.size = if (survival) 15,
    respect.unordered.factors = "order", oob.error = FALSE, num.threads = threads, verbose = FALSE
  )
  filled <- function(parts) {
    predict <- parts$predict
    utils::modifyList(parts, list(predict = function(rows) predict(fill(rows))))
  }
  forest <- adapt_ranger(model, context)
  adapter <- filled(forest)
  adapter$design <- function(rows) forest$design(fill(rows))
  if (survival) adapter$at_horizon <- function(horizon) filled(forest$at_horizon(horizon))
  adapter
}

# Gives missing values a level of their own, or a number below all others, so that a tree can split them off.
gap_filler <- function(training) {
  below <- lapply(training, function(column) {
    seen <- as.double(unclass(column))[!is.na(column)]
    if (length(seen)) min(seen) - max(abs(seen), diff(range(seen)), 1e-300) else 0
  })
  fill <- function(column, below) {
    if (!is.factor(column)) {
      return(replace(as.double(unclass(column)), is.na(column), below))
    }
    codes <- replace(as.integer(column), is.na(column), 0L) + 1L
    as_factor(codes, as.character(0:nlevels(column)), is.ordered(column))
  }
  function(rows) as_frame(Map(fill, rows, below))
}

# A survival forest stores a hazard for every distinct time in every leaf, so times are rounded up to 100.
coarsened <- function(y, most = 100) {
  time <- y[, "time"]
  if (length(unique(time)) <= most) {
    return(y)
  }
  grid <- unique(stats::quantile(time, seq_len(most) / most, type = 1, names = FALSE))
  survival::Surv(grid[findInterval(time, grid, left.open = TRUE) + 1], y[, "status"])
}
