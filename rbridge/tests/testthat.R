library(testthat)
library(unbraid)

in_ci <- Sys.getenv("CI") == "true"
if (in_ci || unbraid_available()) {
  results <- as.data.frame(test_check("unbraid"))
  if (in_ci && any(results$skipped)) stop("skipped in CI: ", toString(results$test[results$skipped]))
} else {
  message("Tests skipped: the Python package unbraid is not set up")
}
