/* A module that uses fastlr.h from a thread of its own, while the thread that called it keeps the GIL. */
#include "fastlr.h"

#include <pthread.h>
#include <stdlib.h>

enum { ROWS = 4000, COLUMNS = 200 };

static const fastlr_api *fastlr;
static double values[ROWS][COLUMNS + 1], coef[COLUMNS], intercept, predictions[ROWS];

static void *call_everything(void *status) {
    size_t size = fastlr->work_size(COLUMNS, 1), moments_size = fastlr->moments_size(COLUMNS, 1);
    void *work = malloc(size), *moments = malloc(moments_size);
    fastlr_array X = {values, ROWS, COLUMNS, sizeof values[0], sizeof(double), FASTLR_FLOAT64};
    fastlr_array y = {&values[0][COLUMNS], ROWS, 1, sizeof values[0], 0, FASTLR_FLOAT64};
    fastlr_options plain = {.fit_intercept = 1}, lasso = {.alpha = 1e-6, .l1_ratio = 1, .penalty = FASTLR_ELASTIC_NET};
    fastlr_model model = {coef, &intercept, COLUMNS, 1, 0};
    for (int i = 0; i < ROWS; i++) {
        for (int j = 0; j <= COLUMNS; j++) values[i][j] = rand() % 100;
        values[i][0] = values[i][1];
    }
    *(int *)status = fastlr->fit(&X, &y, NULL, &plain, &model, work, size) || model.rank != COLUMNS - 1 ||
                     fastlr->clear_moments(moments, moments_size, COLUMNS, 1) ||
                     fastlr->add_rows(moments, &X, &y, NULL, 0.5, work, size) ||
                     fastlr->add_moments(moments, moments, work, size) ||
                     fastlr->solve(moments, &lasso, &model, work, size) ||
                     fastlr->predict(&X, &model, predictions, work, size) ||
                     fastlr->fit(&X, &y, NULL, &plain, &model, work, 1) != FASTLR_TOO_LITTLE_SPACE;
    free(work);
    free(moments);
    return NULL;
}

static PyObject *fails(PyObject *module, PyObject *unused) {
    pthread_t thread;
    int status = 1;
    if (!pthread_create(&thread, NULL, call_everything, &status)) pthread_join(thread, NULL);
    return PyBool_FromLong(status);
}

static PyMethodDef methods[] = {{"fails", fails, METH_NOARGS, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "caller", NULL, -1, methods};

PyMODINIT_FUNC PyInit_caller(void) {
    fastlr = import_fastlr();
    return fastlr ? PyModule_Create(&definition) : NULL;
}
