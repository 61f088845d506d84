# Reads a problem from the folder given, and then obeys lines of input: a number fits the path with that
# convergence threshold, and "save" writes the last fit's coefficients. Each is answered with one line.
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)

path <- function(name) file.path(commandArgs(TRUE), name)
read <- function(name) readBin(path(name), "double", file.size(path(name)) / 8)

settings <- read("settings")
shape <- settings[1:2]
X <- if (file.exists(path("indptr"))) {
  Matrix::sparseMatrix(i = read("indices"), p = read("indptr"), x = read("X"), dims = shape, index1 = FALSE)
} else {
  matrix(read("X"), shape[1], shape[2])
}
y <- read("y")
weights <- read("weights")
alphas <- read("alphas")

input <- file("stdin", "r")
repeat {
  cat("ready\n")
  flush(stdout())
  line <- readLines(input, 1)
  if (!length(line)) break
  if (line == "save") {
    writeBin(as.vector(as.matrix(coef(fit))), path("coef"))
  } else {
    fit <- glmnet(X, y, weights = weights, lambda = alphas, intercept = settings[3] == 1, standardize = FALSE,
                  thresh = as.numeric(line), maxit = 1e7) |> suppressWarnings()
  }
}
