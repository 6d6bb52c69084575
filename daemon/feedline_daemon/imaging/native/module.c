/* The extension module. It only borrows buffers and releases the GIL; kernel.py is its interface. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdatomic.h>

#include "blur.h"
#include "ids.h"
#include "index.h"
#include "jitter.h"
#include "png.h"
#include "render.h"
#include "warp.h"

/* Goes up with `ABI` in kernel.py, which says when. */
enum { ABI = 7 };

static Bytes bytes_of(const Py_buffer *view) {
    return (Bytes){view->buf, (size_t)view->len};
}

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && strcmp(value, "1") == 0;
}

static Simd choose_simd(void) {
    if (is_set("FEEDLINE_PORTABLE"))
        return SIMD_NONE;
    Simd simd = cpu_simd();
    return simd == SIMD_AVX512 && is_set("FEEDLINE_NO_AVX512") ? SIMD_BASIC : simd;
}

static PyObject *py_simd_level(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return PyLong_FromLong(choose_simd());
}

/* A pair of the file's index and its EXIF, or None. */
static PyObject *index_one(Indexer *indexer, PyObject *buffer) {
    Py_buffer file;
    if (PyObject_GetBuffer(buffer, &file, PyBUF_SIMPLE) != 0)
        return NULL;
    Bytes stored, exif;
    PyThreadState *thread = PyEval_SaveThread();
    IndexOutcome outcome = build_index(indexer, bytes_of(&file), &stored, &exif);
    PyEval_RestoreThread(thread);
    PyObject *result;
    if (outcome == INDEX_BUILT)
        result =
            Py_BuildValue("y#y#", stored.data, (Py_ssize_t)stored.length, exif.data, (Py_ssize_t)exif.length);
    else
        result = outcome == INDEX_REFUSED ? Py_NewRef(Py_None) : PyErr_NoMemory();
    PyBuffer_Release(&file);
    return result;
}

static PyObject *py_build_indexes(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *files;
    unsigned long long max_pixels;
    if (!PyArg_ParseTuple(args, "O!K", &PyTuple_Type, &files, &max_pixels))
        return NULL;
    Indexer indexer = {
        .simd = choose_simd(), .max_pixels = max_pixels, .least_skimmed_bytes = LEAST_SKIMMED_BYTES};
    PyObject *results = PyList_New(PyTuple_Size(files));
    for (Py_ssize_t i = 0; results && i < PyTuple_Size(files); i++) {
        PyObject *result = index_one(&indexer, PyTuple_GetItem(files, i));
        if (result)
            PyList_SetItem(results, i, result);
        else
            Py_CLEAR(results);
    }
    free_indexer(&indexer);
    return results;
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

/* An image that is edited takes several calls, and fresh memory for each would cost more than some of them.
 * A thread that finds no spare workspace makes its own. */
static _Atomic(Workspace *) spare_workspace;
enum { MOST_SPARE_BLOCK_BYTES = 4 << 20 };

static bool render_in_spare_workspace(const Batch *batch, const void *jobs, size_t count, bool *succeeded) {
    Workspace *workspace = atomic_exchange(&spare_workspace, NULL);
    if (!workspace && !(workspace = new_workspace()))
        return false;
    render_jobs(workspace, batch, jobs, count, succeeded);
    trim_workspace(workspace, MOST_SPARE_BLOCK_BYTES);
    free_workspace(atomic_exchange(&spare_workspace, workspace));
    return true;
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
        bool had_memory = render_in_spare_workspace(batch, jobs, job_count, succeeded);
        PyEval_RestoreThread(thread);
        if (!had_memory)
            PyErr_NoMemory();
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
    Batch batch = {.simd = choose_simd()};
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
        Simd simd = choose_simd();
        PyThreadState *thread = PyEval_SaveThread();
        jitter_pixels(simd, changes, count, pixels.buf, pixels.len / RGB);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&pixels);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* Borrows a contiguous uint8 [height, width, 3] array. Sets an exception if it cannot. */
static bool borrow_image(PyObject *array, int flags, Py_buffer *view, PackedImage *image) {
    if (PyObject_GetBuffer(array, view, flags | PyBUF_C_CONTIGUOUS) != 0)
        return false;
    if (view->ndim != 3 || view->itemsize != 1 || view->shape[2] != RGB || !view->len ||
        view->shape[0] > INT_MAX / 4 || view->shape[1] > INT_MAX / 4) {
        PyBuffer_Release(view);
        PyErr_SetString(PyExc_ValueError, "an image must be uint8 [height, width, 3]");
        return false;
    }
    *image = (PackedImage){view->buf, view->shape[1], view->shape[0]};
    return true;
}

static PyObject *py_warp(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *source_array, *out_array;
    Warp warp;
    double *map = warp.map;
    int filter;
    if (!PyArg_ParseTuple(args, "OO(dddddd)i(bbb)", &source_array, &out_array, &map[0], &map[1], &map[2],
                          &map[3], &map[4], &map[5], &filter, &warp.fill[0], &warp.fill[1], &warp.fill[2]))
        return NULL;
    warp.filter = filter;
    Py_buffer source_view, out_view;
    PackedImage source, out;
    if (!borrow_image(source_array, 0, &source_view, &source))
        return NULL;
    if (borrow_image(out_array, PyBUF_WRITABLE, &out_view, &out)) {
        Simd simd = choose_simd();
        PyThreadState *thread = PyEval_SaveThread();
        warp_image(simd, &warp, source, out);
        PyEval_RestoreThread(thread);
        PyBuffer_Release(&out_view);
    }
    PyBuffer_Release(&source_view);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *py_blur(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *array;
    float radius;
    Py_buffer view;
    PackedImage image;
    if (!PyArg_ParseTuple(args, "Of", &array, &radius) || !borrow_image(array, PyBUF_WRITABLE, &view, &image))
        return NULL;
    Simd simd = choose_simd();
    PyThreadState *thread = PyEval_SaveThread();
    bool succeeded = blur_image(simd, radius, image);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&view);
    return succeeded ? Py_NewRef(Py_None)
                     : PyErr_Format(PyExc_ValueError, "the blur's radius or image is too large");
}

static PyObject *py_decode_png(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *array;
    Py_buffer stream, view;
    Png png;
    PackedImage out;
    int x, y;
    if (!PyArg_ParseTuple(args, "y*iiiiiO", &stream, &png.width, &png.height, &png.channels, &x, &y, &array))
        return NULL;
    Simd simd = choose_simd();
    bool succeeded = false;
    if (borrow_image(array, PyBUF_WRITABLE, &view, &out)) {
        png.stream = bytes_of(&stream);
        PyThreadState *thread = PyEval_SaveThread();
        succeeded = decode_png(simd, &png, x, y, out);
        PyEval_RestoreThread(thread);
        PyBuffer_Release(&view);
    }
    PyBuffer_Release(&stream);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(succeeded);
}

static PyObject *py_expand_runs(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer ids, lengths, out;
    Py_ssize_t id_bytes;
    if (!PyArg_ParseTuple(args, "y*y*nw*", &ids, &lengths, &id_bytes, &out))
        return NULL;
    bool fills = (id_bytes == 1 || id_bytes == 2) && ids.len / id_bytes == lengths.len;
    PyThreadState *thread = PyEval_SaveThread();
    fills = fills && expand_runs(ids.buf, lengths.buf, lengths.len, id_bytes, out.buf, out.len / id_bytes);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&ids);
    PyBuffer_Release(&lengths);
    PyBuffer_Release(&out);
    return PyBool_FromLong(fills);
}

static bool has_ids(const Py_buffer *view, size_t height, size_t width, size_t id_bytes) {
    size_t count;
    return !__builtin_mul_overflow(height, width, &count) && count == view->len / id_bytes;
}

static PyObject *py_look_up_ids(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer patch, rows, columns, out;
    Py_ssize_t id_bytes;
    int top, left, height, width;
    if (!PyArg_ParseTuple(args, "y*niiiiy*y*w*", &patch, &id_bytes, &top, &left, &height, &width, &rows,
                          &columns, &out))
        return NULL;
    Lookup y = {top, height, rows.len / sizeof(int64_t), rows.buf};
    Lookup x = {left, width, columns.len / sizeof(int64_t), columns.buf};
    if ((id_bytes != 1 && id_bytes != 2) || height < 0 || width < 0 ||
        ((uintptr_t)rows.buf | (uintptr_t)columns.buf) % sizeof(int64_t) ||
        !has_ids(&patch, y.size, x.size, id_bytes) || !has_ids(&out, y.count, x.count, id_bytes)) {
        PyErr_SetString(PyExc_ValueError, "the ids, their places and the output do not fit together");
    } else {
        PyThreadState *thread = PyEval_SaveThread();
        bool succeeded = look_up_ids(patch.buf, id_bytes, y, x, out.buf);
        PyEval_RestoreThread(thread);
        if (!succeeded)
            PyErr_NoMemory();
    }
    PyBuffer_Release(&patch);
    PyBuffer_Release(&rows);
    PyBuffer_Release(&columns);
    PyBuffer_Release(&out);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"blur", py_blur, METH_VARARGS, NULL},
    {"build_indexes", py_build_indexes, METH_VARARGS, NULL},
    {"decode_png", py_decode_png, METH_VARARGS, NULL},
    {"expand_runs", py_expand_runs, METH_VARARGS, NULL},
    {"indexed_sizes", py_indexed_sizes, METH_VARARGS, NULL},
    {"jitter", py_jitter, METH_VARARGS, NULL},
    {"look_up_ids", py_look_up_ids, METH_VARARGS, NULL},
    {"render", py_render, METH_VARARGS, NULL},
    {"simd_level", py_simd_level, METH_NOARGS, NULL},
    {"warp", py_warp, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static int add_abi(PyObject *module) {
    return PyModule_AddIntConstant(module, "ABI", ABI);
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, add_abi}, {0, NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods,
                                 .m_slots = slots};

PyMODINIT_FUNC PyInit__kernel(void) {
    return PyModuleDef_Init(&definition);
}
