/* The Python interface of cached.c. _cached.pyi explains it. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "cached.h"
#include "checksum.h"

enum { SOURCE, RANGES, OUT, STARTS, BUFFERS };

static PyObject *run(PyObject *args, bool is_mapped) {
    Py_buffer buffers[BUFFERS];
    int simd;
    if (!PyArg_ParseTuple(args, "y*y*w*y*p", &buffers[SOURCE], &buffers[RANGES], &buffers[OUT],
                          &buffers[STARTS], &simd))
        return NULL;
    const Py_buffer *source = &buffers[SOURCE];
    Reads reads = {
        .ranges = buffers[RANGES].buf,
        .starts = buffers[STARTS].buf,
        .count = buffers[RANGES].len / sizeof(Location),
        .out = buffers[OUT].buf,
        .out_length = buffers[OUT].len,
        .simd = simd && cpu_has_simd(),
    };
    PyObject *result = NULL;
    if ((size_t)buffers[STARTS].len != reads.count * sizeof(int64_t) ||
        (!is_mapped && (size_t)source->len != reads.count * sizeof(int32_t))) {
        PyErr_SetString(PyExc_ValueError, "each range needs one start and one file");
    } else if (is_mapped) {
        /* The GIL stays held: a process has one handler of SIGBUS, and so one guard. */
        result = PyLong_FromSize_t(copy_mapped(&reads, source->buf, source->len));
    } else {
        PyThreadState *thread = PyEval_SaveThread();
        size_t done = read_cached(&reads, source->buf);
        PyEval_RestoreThread(thread);
        result = PyLong_FromSize_t(done);
    }
    for (int i = 0; i < BUFFERS; i++)
        PyBuffer_Release(&buffers[i]);
    return result;
}

static PyObject *py_read(PyObject *Py_UNUSED(module), PyObject *args) {
    return run(args, false);
}

static PyObject *py_copy(PyObject *Py_UNUSED(module), PyObject *args) {
    return run(args, true);
}

static PyMethodDef methods[] = {
    {"read", py_read, METH_VARARGS, NULL},
    {"copy", py_copy, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_cached", .m_methods = methods};

PyMODINIT_FUNC PyInit__cached(void) {
    return PyModuleDef_Init(&definition);
}
