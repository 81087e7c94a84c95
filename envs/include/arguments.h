/* Read a call's keyword arguments, check them, and borrow the arrays' memory without copying. All three of the
 * package's extensions take their arguments this way.
 *
 * An array's type reads like "f[k,o]". The letter is the dtype (f float32, d float64, i int32, q int64, b uint8,
 * t bool), in capitals if the callee writes to the array, and a "?" before it allows None. Axes are named by letters,
 * and a letter has one size throughout the call: the first that it meets, or one put into `size` beforehand. Arrays are
 * C-contiguous, aligned and not empty. A `bytes` is a "b" array with one axis.
 *
 * After the first fault every reader returns zero, so a function reads all its arguments and then asks `all_read`.
 */
#pragma once
#include <Python.h>
#include <ctype.h>
#include <stdint.h>
#include <string.h>

/* The headers of Python 3.12 and later count no reference in these, so a wheel built there would crash on 3.11. Formats
 * with a "#", such as "y#", must be avoided for a like reason. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE

enum { MOST_ARRAYS = 16 };

typedef struct {
    PyObject *keywords;  // null if there are none
    int read, borrowed;
    Py_buffer views[MOST_ARRAYS];
    int size[128];  // by axis letter
} Arguments;

static inline void release(Arguments *arguments) {
    while (arguments->borrowed) PyBuffer_Release(&arguments->views[--arguments->borrowed]);
}

static inline PyObject *read_object(Arguments *arguments, const char *name) {
    if (PyErr_Occurred()) return NULL;
    PyObject *object = arguments->keywords ? PyDict_GetItemString(arguments->keywords, name) : NULL;
    if (!object) return PyErr_Format(PyExc_TypeError, "the keyword argument %s is missing", name);
    arguments->read++;
    return object;
}

/* A whole number, zero or more. */
static inline int read_count(Arguments *arguments, const char *name) {
    PyObject *object = read_object(arguments, name);
    long count = object ? PyLong_AsLong(object) : 0;
    if (!PyErr_Occurred() && (count < 0 || count > INT32_MAX))
        PyErr_Format(PyExc_ValueError, "the argument %s is out of range", name);
    return PyErr_Occurred() ? 0 : count;
}

static inline double read_real(Arguments *arguments, const char *name) {
    PyObject *object = read_object(arguments, name);
    return object ? PyFloat_AsDouble(object) : 0;
}

static inline int has_dtype(const Py_buffer *view, char letter) {
    char code = view->format[0];  // the struct module's
    if (!code || view->format[1]) return 0;
    if (letter == 'q') return (code == 'q' || code == 'l') && view->itemsize == 8;
    return code == (letter == 'b' ? 'B' : letter == 't' ? '?' : letter);
}

/* Return what is wrong with an array, or null. */
static inline const char *array_fault(Arguments *arguments, const Py_buffer *view, const char *type) {
    if (!has_dtype(view, tolower(*type))) return "has the wrong dtype";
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
static inline void *read_array(Arguments *arguments, const char *name, const char *type) {
    PyObject *object = read_object(arguments, name);
    int optional = *type == '?';
    if (!object || (optional && object == Py_None)) return NULL;
    if (arguments->borrowed == MOST_ARRAYS) return PyErr_Format(PyExc_SystemError, "%s is one array too many", name);
    Py_buffer *view = &arguments->views[arguments->borrowed];
    if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) != 0) return NULL;
    arguments->borrowed++;
    const char *fault = array_fault(arguments, view, type + optional);
    if (fault) return PyErr_Format(PyExc_ValueError, "the argument %s: %s %s", name, type, fault);
    return view->buf;
}

/* Whether every argument was sound, and none is left over. If not, an exception is set. */
static inline int all_read(const Arguments *arguments, PyObject *positional) {
    if (PyErr_Occurred()) return 0;
    Py_ssize_t given = arguments->keywords ? PyDict_Size(arguments->keywords) : 0;
    if (PyTuple_Size(positional) || arguments->read != given)
        PyErr_SetString(PyExc_TypeError, "got a positional argument or an unknown keyword");
    return !PyErr_Occurred();
}

/* Whether a condition on the arguments holds. If not, an exception that quotes it is set. */
#define REQUIRE(condition) \
    ((condition) || (PyErr_Format(PyExc_ValueError, "the kernel requires that %s", #condition), 0))
