/* Check Python arguments against a signature, and borrow their memory without copying.
 *
 * A signature reads like "weights:f[k,o] sums:F[o] step:int". The letter is the dtype (f float32, d float64,
 * i int32, b uint8), in capitals if the kernel writes to the array; a "?" before it allows None. Axes are named
 * by letters, and a letter has one size throughout the call. Arrays are C-contiguous, aligned and not empty.
 */
#pragma once
#include <Python.h>
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { MOST_ARGUMENTS = 16 };

typedef struct {
    int count;
    Py_buffer views[MOST_ARGUMENTS];
    void *data[MOST_ARGUMENTS];  // null for None
    double number[MOST_ARGUMENTS];
    int size[128];  // by axis letter
} Arguments;

static void release(Arguments *parsed) {
    for (int i = 0; i < parsed->count; i++)
        if (parsed->views[i].obj) PyBuffer_Release(&parsed->views[i]);
}

/* Return what is wrong with an array, or null. `type` points at the dtype's letter in the signature. */
static const char *array_fault(Arguments *parsed, const Py_buffer *view, const char *type) {
    char format[] = {tolower(*type) == 'b' ? 'B' : tolower(*type), 0};
    if (strcmp(view->format, format) != 0) return "has the wrong dtype";
    if (isupper(*type) && view->readonly) return "is read-only";
    if (!PyBuffer_IsContiguous(view, 'C') || (uintptr_t)view->buf % view->itemsize) return "is not contiguous and aligned";
    if (view->len == 0 || view->len / view->itemsize > INT32_MAX) return "is empty or too large";
    if (view->ndim != (int)strcspn(type, "]") / 2) return "has the wrong number of axes";
    for (int axis = 0; axis < view->ndim; axis++) {
        int *size = &parsed->size[(int)type[2 + 2 * axis]];
        if (*size && *size != view->shape[axis]) return "has a shape that does not fit the other arguments";
        *size = (int)view->shape[axis];
    }
    return NULL;
}

/* Return 1, or 0 with an exception set and nothing borrowed. */
static int parse(Arguments *parsed, const char *signature, PyObject *const *args, Py_ssize_t given) {
    memset(parsed, 0, sizeof *parsed);
    const char *entry = signature;
    for (int i = 0; i < given && *entry; i++) {
        const char *type = strchr(entry, ':') + 1, *fault = NULL;
        int length = (int)strcspn(entry, " "), optional = *type == '?';
        parsed->count++;
        if (strncmp(type, "int", 3) == 0) {
            parsed->number[i] = PyLong_AsLong(args[i]);
            if (!PyErr_Occurred() && (parsed->number[i] < 0 || parsed->number[i] > INT32_MAX)) fault = "is out of range";
        } else if (strncmp(type, "real", 4) == 0) {
            parsed->number[i] = PyFloat_AsDouble(args[i]);
        } else if (!(optional && args[i] == Py_None) && PyObject_GetBuffer(args[i], &parsed->views[i], PyBUF_RECORDS_RO) == 0) {
            parsed->data[i] = parsed->views[i].buf;
            fault = array_fault(parsed, &parsed->views[i], type + optional);
        }
        if (fault) {
            char text[64];
            snprintf(text, sizeof text, "%.*s", length, entry);
            PyErr_Format(PyExc_ValueError, "the argument %s %s", text, fault);
        }
        if (PyErr_Occurred()) return release(parsed), 0;
        entry += length + (entry[length] == ' ');
    }
    if (parsed->count == given && !*entry) return 1;
    PyErr_Format(PyExc_TypeError, "got %zd arguments for the signature %s", given, signature);
    return release(parsed), 0;
}
