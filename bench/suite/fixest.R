# Takes a folder with a file per column, the numbers of rows and threads, a formula, and "iid" or the column to
# cluster by. Each line of input is a tolerance to fit with, and is answered with one line: the coefficients, and
# then their standard errors.
suppressMessages(library(fixest))
arguments <- commandArgs(TRUE)
setFixest_nthreads(as.integer(arguments[3]))
setFixest_notes(FALSE)

files <- list.files(arguments[1])
read <- function(name) readBin(file.path(arguments[1], name), tools::file_ext(name), as.integer(arguments[2]))
table <- as.data.frame(setNames(lapply(files, read), tools::file_path_sans_ext(files)))
model <- as.formula(arguments[4])
errors <- if (arguments[5] == "iid") "iid" else reformulate(arguments[5])

input <- file("stdin", "r")
cat("ready\n")
repeat {
  flush(stdout())
  line <- readLines(input, 1)
  if (!length(line)) break
  fit <- feols(model, table, vcov = errors, fixef.tol = as.numeric(line), lean = TRUE)
  cat(sprintf("%.17g", c(coef(fit), se(fit))), "\n")
}
