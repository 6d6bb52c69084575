/* The extension module. It only borrows buffers and releases the GIL; kernel.py is its interface. */
#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "index.h"
#include "jitter.h"
#include "render.h"

static Bytes bytes_of(const Py_buffer *view) {
    return (Bytes){view->buf, (size_t)view->len};
}

static bool choose_avx2(void) {
    const char *portable = getenv("FEEDLINE_PORTABLE");
    return cpu_has_avx2() && !(portable && strcmp(portable, "1") == 0);
}

static PyObject *py_uses_avx2(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return PyBool_FromLong(choose_avx2());
}

static PyObject *py_build_index(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer file;
    if (!PyArg_ParseTuple(args, "y*", &file))
        return NULL;
    uint8_t *stored = NULL;
    size_t length = 0;
    PyThreadState *thread = PyEval_SaveThread();
    IndexOutcome outcome = build_index(bytes_of(&file), &stored, &length);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&file);
    if (outcome == INDEX_OUT_OF_MEMORY)
        return PyErr_NoMemory();
    if (outcome == INDEX_REFUSED)
        return Py_NewRef(Py_None);
    PyObject *index = PyBytes_FromStringAndSize((const char *)stored, (Py_ssize_t)length);
    free(stored);
    return index;
}

static void read_sizes(Bytes data, const uint8_t *offsets, const uint8_t *lengths, size_t count,
                       uint8_t *sizes) {
    for (size_t i = 0; i < count; i++) {
        int64_t offset, length;
        memcpy(&offset, offsets + i * sizeof offset, sizeof offset);
        memcpy(&length, lengths + i * sizeof length, sizeof length);
        Bytes stored;
        SeekIndex index;
        if (slice_bytes(data, offset, length, &stored) && open_index(stored, &index)) {
            int32_t size[2] = {index.geometry.height, index.geometry.width};
            memcpy(sizes + i * sizeof size, size, sizeof size);
        }
    }
}

static PyObject *py_indexed_sizes(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer data, offsets, lengths, sizes;
    if (!PyArg_ParseTuple(args, "y*y*y*w*", &data, &offsets, &lengths, &sizes))
        return NULL;
    if (offsets.len == lengths.len && offsets.len == sizes.len) {
        PyThreadState *thread = PyEval_SaveThread();
        read_sizes(bytes_of(&data), offsets.buf, lengths.buf, offsets.len / sizeof(int64_t), sizes.buf);
        PyEval_RestoreThread(thread);
    } else {
        PyErr_SetString(PyExc_ValueError, "there must be one index length for each index offset");
    }
    PyBuffer_Release(&data);
    PyBuffer_Release(&offsets);
    PyBuffer_Release(&lengths);
    PyBuffer_Release(&sizes);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* Borrows the buffers of `sources` for the batch, and runs the jobs. Sets an exception if it cannot. */
static void render_from(PyObject *sources, Batch *batch, const void *jobs, size_t job_count,
                        bool *succeeded) {
    Py_ssize_t count = PyTuple_Size(sources), held = 0;
    Py_buffer *views = PyMem_Calloc(count, sizeof *views);
    Bytes *ranges = PyMem_Calloc(count, sizeof *ranges);
    if (views && ranges) {
        for (; held < count &&
               PyObject_GetBuffer(PyTuple_GetItem(sources, held), &views[held], PyBUF_SIMPLE) == 0;
             held++)
            ranges[held] = bytes_of(&views[held]);
    } else {
        PyErr_NoMemory();
    }
    if (!PyErr_Occurred()) {
        batch->sources = ranges;
        batch->source_count = count;
        PyThreadState *thread = PyEval_SaveThread();
        render_jobs(batch, jobs, job_count, succeeded);
        PyEval_RestoreThread(thread);
    }
    while (held > 0)
        PyBuffer_Release(&views[--held]);
    PyMem_Free(views);
    PyMem_Free(ranges);
}

static PyObject *py_render(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer jobs, out, succeeded;
    PyObject *sources;
    int planar, color, sample;
    Batch batch = {.avx2 = choose_avx2()};
    float *scale = batch.format.scale, *bias = batch.format.bias;
    if (!PyArg_ParseTuple(args, "y*O!w*w*pii(fff)(fff)", &jobs, &PyTuple_Type, &sources, &out, &succeeded,
                          &planar, &color, &sample, &scale[0], &scale[1], &scale[2], &bias[0], &bias[1],
                          &bias[2]))
        return NULL;
    size_t count = jobs.len / sizeof(Job);
    if (count != (size_t)succeeded.len || color < 0 || color >= COLOR_COUNT || sample < 0 ||
        sample >= SAMPLE_COUNT) {
        PyErr_SetString(PyExc_ValueError, "the compiled kernel does not match kernel.py: build it again");
    } else {
        batch.format.planar = planar;
        batch.format.color = color;
        batch.format.sample = sample;
        batch.out = out.buf;
        batch.out_length = out.len;
        render_from(sources, &batch, jobs.buf, count, succeeded.buf);
    }
    PyBuffer_Release(&jobs);
    PyBuffer_Release(&out);
    PyBuffer_Release(&succeeded);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *py_jitter(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer pixels;
    PyObject *pairs;
    if (!PyArg_ParseTuple(args, "w*O!", &pixels, &PyList_Type, &pairs))
        return NULL;
    Jitter changes[JITTER_COUNT];
    int count = 0, kind;
    if (PyList_Size(pairs) > JITTER_COUNT)
        PyErr_SetString(PyExc_ValueError, "one call makes four changes at most");
    for (; !PyErr_Occurred() && count < PyList_Size(pairs); count++)
        if (PyArg_Parse(PyList_GetItem(pairs, count), "(id)", &kind, &changes[count].amount))
            changes[count].kind = kind;
    if (!PyErr_Occurred()) {
        bool avx2 = choose_avx2();
        PyThreadState *thread = PyEval_SaveThread();
        jitter_pixels(avx2, changes, count, pixels.buf, pixels.len / RGB);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&pixels);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"build_index", py_build_index, METH_VARARGS, NULL},
    {"indexed_sizes", py_indexed_sizes, METH_VARARGS, NULL},
    {"jitter", py_jitter, METH_VARARGS, NULL},
    {"render", py_render, METH_VARARGS, NULL},
    {"uses_avx2", py_uses_avx2, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void) {
    return PyModuleDef_Init(&definition);
}
