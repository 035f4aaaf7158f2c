# Installs the R package and connects it to Python. In a clone of the repository:
#
#   Rscript rbridge/setup.R [--flow]
#
# It takes the Python named by RETICULATE_PYTHON, or else the first that has unbraid of the clone's .venv and
# python3 on the path. Failing those, it makes an environment of its own. --flow adds torch, for map = "flow".

fail <- function(...) stop(..., call. = FALSE)

succeeds <- function(program, ...) {
  file.exists(program) && system2(program, shQuote(c(...)), stdout = FALSE, stderr = FALSE) == 0
}

run <- function(program, ..., trouble) if (system2(program, shQuote(c(...))) != 0) fail(trouble)

python_in <- function(environment) {
  file.path(environment, if (.Platform$OS.type == "windows") "Scripts/python.exe" else "bin/python")
}

# reticulate loads Python as a shared library, which not every build has.
embeddable <- function(python) {
  succeeds(python, "-c", "import sys; assert sys.version_info >= (3, 10)") &&
    !is.null(reticulate:::python_config(python)$libpython)
}

is_current <- function(python, version) {
  succeeds(python, "-c", sprintf("import unbraid.r.guest; assert unbraid.__version__ == '%s'", version))
}

# R puts the system's libraries first, which makes any other Python load the system's libpython and lose ssl.
forget_system_libraries <- function() {
  paths <- strsplit(Sys.getenv("LD_LIBRARY_PATH"), ":", fixed = TRUE)[[1]]
  Sys.setenv(LD_LIBRARY_PATH = paste(paths[!startsWith(paths, "/usr/lib")], collapse = ":"))
}

own_python <- function() {
  environment <- file.path(tools::R_user_dir("unbraid"), "venv")
  if (!succeeds(python_in(environment), "-m", "pip", "--version")) {
    base <- Find(embeddable, Sys.which(c("python3", "python", paste0("python3.", 14:10))))
    if (is.null(base)) fail("no Python 3.10 or later with a shared library is on the path; install one")
    message("Creating ", environment)
    run(base, "-m", "venv", "--clear", environment, trouble = "Python could not make an environment")
  }
  python_in(environment)
}

prepare_python <- function(clone, version, flow) {
  named <- Sys.getenv("RETICULATE_PYTHON")
  if (nzchar(named) && !embeddable(named)) {
    fail("RETICULATE_PYTHON is ", named, ", which is not Python 3.10 or later with a shared library")
  }
  candidates <- if (nzchar(named)) named else c(python_in(file.path(clone, ".venv")), Sys.which("python3"))
  python <- Find(function(python) is_current(python, version) && embeddable(python), candidates)
  if (is.null(python)) {
    python <- if (nzchar(named)) named else own_python()
    message("Installing the Python package, which compiles its core and takes a few minutes")
    run(python, "-m", "pip", "install", "--quiet", clone, trouble = "pip failed; see its output above")
  }
  if (flow && !succeeds(python, "-c", "import torch")) {
    run(python, "-m", "pip", "install", "--quiet", "torch", trouble = "pip could not install torch")
  }
  # Resolving the last link would lead out of a virtual environment.
  file.path(normalizePath(dirname(python)), basename(python))
}

writable_library <- function() {
  if (file.access(.libPaths()[1], 2) != 0) {
    personal <- path.expand(strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1])
    dir.create(personal, showWarnings = FALSE, recursive = TRUE)
    .libPaths(c(personal, .libPaths()))
  }
  .libPaths()[1]
}

absent <- function(packages) packages[!vapply(packages, function(name) nzchar(system.file(package = name)), TRUE)]

install_dependencies <- function(library) {
  needed <- c("generics", "reticulate")
  wanted <- absent(c(needed, "ranger"))
  if (length(wanted)) {
    repos <- getOption("repos")
    repos[repos == "@CRAN@"] <- utils::getCRANmirrors(local.only = TRUE)$URL[1]
    try(utils::install.packages(wanted, library, repos))
  }
  if (length(absent(needed))) fail("install these R packages, then run this again: ", toString(absent(needed)))
  if (length(absent("ranger"))) message("Without the package ranger, a formula needs a learner.")
}

install_package <- function(source, library, python) {
  r <- file.path(R.home("bin"), "R")
  Sys.setenv(RETICULATE_PYTHON = python, R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep))
  if (!length(absent("knitr"))) { # only a built package has its vignette
    setwd(tempdir())
    run(r, "CMD", "build", source, trouble = "the R package could not be built")
    source <- Sys.glob("unbraid_*.tar.gz")
  }
  run(r, "CMD", "INSTALL", paste0("--library=", library), source, trouble = "the R package did not install")
  writeLines(python, file.path(library, "unbraid", "python-path"))
}

arguments <- commandArgs(TRUE)
if (!all(arguments == "--flow")) fail("usage: Rscript rbridge/setup.R [--flow]")
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
if (length(script) != 1) fail("run this from a shell: Rscript rbridge/setup.R")
package <- dirname(normalizePath(gsub("~+~", " ", script, fixed = TRUE)))

target <- writable_library()
install_dependencies(target)
forget_system_libraries()
version <- read.dcf(file.path(package, "DESCRIPTION"), "Version")[[1]]
python <- prepare_python(dirname(package), version, length(arguments) > 0)
install_package(package, target, python)

set.seed(1)
invisible(unbraid::dfi(mag ~ ., data = datasets::quakes, learner = stats::lm))
message("unbraid is ready in ", target, ", using ", python)
