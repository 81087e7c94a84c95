/* Read a call's keyword arguments, check them, and borrow the arrays' memory without copying.
 *
 * An array's type reads like "f[k,o]". The letter is the dtype (f float32, d float64, i int32, b uint8), in capitals
 * if a kernel writes to the array, and a "?" before it allows None. Axes are named by letters, and a letter has one
 * size throughout the call. Arrays are C-contiguous, aligned and not empty.
 *
 * After the first fault every reader returns zero, so a function reads all its arguments and then asks `all_read`.
 */
#pragma once
#include <Python.h>
#include <ctype.h>
#include <stdint.h>
#include <string.h>

enum { MOST_ARRAYS = 16 };

typedef struct {
    PyObject *keywords;  // null if there are none
    int read, borrowed;
    Py_buffer views[MOST_ARRAYS];
    int size[128];  // by axis letter
} Arguments;

static void release(Arguments *arguments) {
    while (arguments->borrowed) PyBuffer_Release(&arguments->views[--arguments->borrowed]);
}

static PyObject *read_object(Arguments *arguments, const char *name) {
    if (PyErr_Occurred()) return NULL;
    PyObject *object = arguments->keywords ? PyDict_GetItemString(arguments->keywords, name) : NULL;
    if (!object) return PyErr_Format(PyExc_TypeError, "the keyword argument %s is missing", name);
    arguments->read++;
    return object;
}

/* A whole number, zero or more. */
static int read_count(Arguments *arguments, const char *name) {
    PyObject *object = read_object(arguments, name);
    long count = object ? PyLong_AsLong(object) : 0;
    if (!PyErr_Occurred() && (count < 0 || count > INT32_MAX))
        PyErr_Format(PyExc_ValueError, "the argument %s is out of range", name);
    return PyErr_Occurred() ? 0 : count;
}

static double read_real(Arguments *arguments, const char *name) {
    PyObject *object = read_object(arguments, name);
    return object ? PyFloat_AsDouble(object) : 0;
}

/* Return what is wrong with an array, or null. */
static const char *array_fault(Arguments *arguments, const Py_buffer *view, const char *type) {
    char format[] = {tolower(*type) == 'b' ? 'B' : tolower(*type), 0};
    if (strcmp(view->format, format) != 0) return "has the wrong dtype";
    if (isupper(*type) && view->readonly) return "is read-only";
    if (!PyBuffer_IsContiguous(view, 'C') || (uintptr_t)view->buf % view->itemsize)
        return "is not contiguous and aligned";
    if (view->len == 0 || view->len / view->itemsize > INT32_MAX) return "is empty or too large";
    if (view->ndim != (int)strcspn(type, "]") / 2) return "has the wrong number of axes";
    for (int axis = 0; axis < view->ndim; axis++) {
        int *size = &arguments->size[(int)type[2 + 2 * axis]];
        if (*size && *size != view->shape[axis]) return "has a shape that does not fit the other arguments";
        *size = (int)view->shape[axis];
    }
    return NULL;
}

/* The memory stays borrowed until `release`. None gives null. */
static void *read_array(Arguments *arguments, const char *name, const char *type) {
    PyObject *object = read_object(arguments, name);
    int optional = *type == '?';
    if (!object || (optional && object == Py_None)) return NULL;
    Py_buffer *view = &arguments->views[arguments->borrowed];
    if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) != 0) return NULL;
    arguments->borrowed++;
    const char *fault = array_fault(arguments, view, type + optional);
    if (fault) return PyErr_Format(PyExc_ValueError, "the argument %s: %s %s", name, type, fault);
    return view->buf;
}

/* Whether every argument was sound, and none is left over. If not, an exception is set. */
static int all_read(const Arguments *arguments, PyObject *positional) {
    if (!PyErr_Occurred() && (PyTuple_Size(positional) || arguments->read != PyDict_Size(arguments->keywords)))
        PyErr_SetString(PyExc_TypeError, "got a positional argument or an unknown keyword");
    return !PyErr_Occurred();
}

/* Whether a condition on the arguments holds. If not, an exception that quotes it is set. */
#define REQUIRE(condition) \
    ((condition) || (PyErr_Format(PyExc_ValueError, "the kernel requires that %s", #condition), 0))
