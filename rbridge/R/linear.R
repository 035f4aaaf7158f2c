# lm, glm, coxph, survreg and glmnet.

linear_structure <- function(slopes, intercept, link) {
  slopes <- unname(as.matrix(slopes))
  slopes[is.na(slopes)] <- 0 # aliased terms
  list(slopes = slopes, intercept = rep_len(as.double(intercept), ncol(slopes)), link = link)
}

# The model matrix, with the offsets of the formula and of the call as two more columns.
formula_design <- function(model, rows) {
  terms <- stats::delete.response(stats::terms(model))
  frame <- stats::model.frame(terms, rows, na.action = stats::na.pass, xlev = model$xlevels)
  design <- stats::model.matrix(terms, frame, contrasts.arg = model$contrasts)
  wanted <- rownames(as.matrix(stats::coef(model)))
  if (!identical(colnames(design), wanted)) design <- design[, wanted, drop = FALSE]
  cbind(design, stats::model.offset(frame) %||% 0, eval(model$call$offset, rows, environment(terms)) %||% 0)
}

formula_slopes <- function(model) rbind(as.matrix(stats::coef(model)), 1, 1)

is_binomial <- function(family) isTRUE(family$family %in% c("binomial", "quasibinomial"))

adapt_lm <- function(model, context) {
  family <- if (inherits(model, "glm")) stats::family(model)
  classes <- levels(model$model[[1]]) %||% outcome_classes(context)
  adapter <- new_adapter(
    class(model)[1], if (is_binomial(family)) "probability" else "regression",
    classes = if (is_binomial(family) && length(classes) == 2) classes,
    predict = function(rows) call_predict(model, rows, context, type = "response")
  )
  # A subclass, such as a smoother, may build its columns in its own way.
  if (class(model)[1] %in% c("lm", "glm", "mlm", "aov", "negbin")) {
    adapter$design <- function(rows) formula_design(model, rows)
    adapter$structure <- function() linear_structure(formula_slopes(model), 0, family$link %||% "identity")
  }
  # The quasi-binomial fit has the same coefficients, and takes proportions and weights without complaint.
  if (is_binomial(family)) family[c("family", "initialize", "aic")] <- quasi_binomial_parts()
  if (class(model)[1] %in% c("lm", "glm")) model$call[[1]] <- call("::", quote(stats), as.name(class(model)[1]))
  changes <- if (class(model)[1] == "glm") list(family = family)
  with_formula(adapter, model, stats::formula(model), context, as.list(changes))
}

quasi_binomial_parts <- function() stats::quasibinomial()[c("family", "initialize", "aic")]

adapt_coxph <- function(model, context) {
  need_package("survival")
  specials <- attr(stats::terms(model), "specials")
  if (length(specials$tt) || inherits(model, "coxphms")) {
    fail("a Cox model with tt() terms or several states has no single risk score for each row")
  }
  risk <- function(rows) call_predict(model, rows, context, type = "lp", reference = "sample")
  centre <- sum(model$means * stats::coef(model), na.rm = TRUE)
  adapter <- new_adapter(
    "coxph", "risk",
    predict = risk,
    design = function(rows) formula_design(model, rows),
    structure = function() linear_structure(formula_slopes(model), -centre, "identity")
  )
  if (length(specials$strata)) {
    adapter$caveats <- paste(
      "the Cox loss has one baseline hazard, so the strata count only through the risk score;",
      "name them in adjust to hold them fixed"
    )
  } else {
    adapter$at_horizon <- function(horizon) {
      curve <- survival::survfit(model, se.fit = FALSE)
      shift <- log(max(curve$cumhaz[curve$time <= horizon], 1e-300))
      list(
        predict = function(rows) exp(-exp(risk(rows) + shift)),
        structure = function() linear_structure(formula_slopes(model), shift - centre, "log_hazard_to_survival")
      )
    }
  }
  # Clusters change only the model's own standard errors.
  model$call[c("cluster", "id", "robust")] <- NULL
  with_formula(adapter, model, stats::formula(model), context)
}

# Its predictions are times. Only these distributions also make it a model of proportional hazards.
adapt_survreg <- function(model, context) {
  need_package("survival")
  if (!list(model$dist) %in% list("weibull", "exponential", "rayleigh") || length(model$scale) != 1) {
    fail("only a Weibull or exponential survreg model with one scale has a hazard ratio; pass a prediction function")
  }
  adapter <- new_adapter(
    "survreg", "risk",
    predict = function(rows) -call_predict(model, rows, context, type = "lp") / model$scale,
    design = function(rows) formula_design(model, rows),
    structure = function() linear_structure(-formula_slopes(model) / model$scale, 0, "identity")
  )
  with_formula(adapter, model, stats::formula(model), context)
}

adapt_glmnet <- function(model, context) {
  need_package("glmnet")
  tuned <- inherits(model, "cv.glmnet")
  path <- if (tuned) model$glmnet.fit else model
  if (isTRUE(path$offset)) fail("this glmnet model needs an offset; pass a prediction function that supplies it")
  penalty <- context$predict_args[["s"]] %||% if (tuned) "lambda.1se" else path$lambda
  if (length(penalty) != 1) {
    fail(
      "this glmnet model holds ", length(penalty), " penalties; choose one with predict_args = list(s = ...), ",
      "or use cv.glmnet"
    )
  }
  family <- glmnet_family(path)
  link <- if (is.list(family)) {
    family$link
  } else {
    switch(family, binomial = "logit", multinomial = "multinomial", poisson = "log", "identity")
  }
  cox <- identical(family, "cox")
  classifies <- if (is.list(family)) is_binomial(family) else family %in% c("binomial", "multinomial")
  variables <- rownames(if (is.list(path$beta)) path$beta[[1]] else path$beta)
  design <- function(rows) numeric_matrix(rows[variables])
  new_adapter(
    if (tuned) "cv.glmnet" else "glmnet",
    if (cox) "risk" else if (classifies) "probability" else "regression",
    classes = if (classifies) path$classnames %||% outcome_classes(context),
    variables = variables,
    design = design,
    predict = function(rows) {
      call_predict(model, design(rows), context, s = penalty, type = if (cox) "link" else "response")
    },
    structure = function() {
      parts <- stats::coef(model, s = penalty)
      found <- do.call(cbind, lapply(if (is.list(parts)) parts else list(parts), as.matrix))
      if (cox) linear_structure(found, 0, link) else linear_structure(found[-1, , drop = FALSE], found[1, ], link)
    },
    takes_weights = TRUE,
    refit = function(rows, y, weights, threads) {
      call <- model$call
      refuse_row_arguments(call, weights)
      call[[1]] <- if (tuned) quote(glmnet::cv.glmnet) else quote(glmnet::glmnet)
      call[c("x", "y", "family")] <- list(quote(.x), quote(.y), family)
      call$weights <- if (!is.null(weights)) quote(.weights)
      if (!tuned) call$lambda <- path$lambda
      env <- list2env(list(.x = design(rows), .y = y, .weights = weights), parent = context$env)
      adapt_glmnet(evaluate_refit(call, env), context)
    }
  )
}

# A name, or a family object.
glmnet_family <- function(path) {
  known <- c(
    elnet = "gaussian", mrelnet = "mgaussian", lognet = "binomial", multnet = "multinomial",
    fishnet = "poisson", coxnet = "cox"
  )
  Find(Negate(is.na), unname(known[class(path)])) %||% path$family
}

numeric_matrix <- function(rows) {
  labelled <- vapply(rows, function(column) is.factor(column) || is.character(column), TRUE)
  if (any(labelled)) fail("glmnet needs numbers, but ", quoted(names(rows)[labelled]), " holds labels")
  matrix(as.double(unlist(rows, use.names = FALSE)), nrow(rows), dimnames = list(NULL, names(rows)))
}
