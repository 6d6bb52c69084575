/* Looks at many files in one call, without the GIL. With os.stat, a million take seconds, and threads do not
   help. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

/* STAMP in byte_source.py. */
typedef struct {
    uint64_t inode;
    int64_t size;
    int64_t time;
} Stamp;

static const int64_t NANOSECONDS = 1000000000;

/* Returns the name that it failed on, with errno set, or NULL. */
static const char *stamp_each(int folder, const char *name, Py_ssize_t count, char *out) {
    for (Py_ssize_t done = 0; done < count; done++, name += strlen(name) + 1) {
        struct stat status;
        Stamp stamp = {0};
        int failed;
        do
            failed = fstatat(folder, name, &status, 0);
        while (failed && errno == EINTR);
        if (failed && errno != ENOENT)
            return name;
        if (!failed) {
            /* Unsigned, so that a time after the year 2262 wraps around. */
            uint64_t time = (uint64_t)status.st_mtim.tv_sec * NANOSECONDS + status.st_mtim.tv_nsec;
            stamp = (Stamp){status.st_ino, status.st_size, (int64_t)time};
        }
        memcpy(out + done * sizeof stamp, &stamp, sizeof stamp);
    }
    return NULL;
}

static PyObject *py_stamps(PyObject *Py_UNUSED(module), PyObject *args) {
    int folder;
    const char *names;
    Py_ssize_t size, count = 0;
    if (!PyArg_ParseTuple(args, "iy#", &folder, &names, &size))
        return NULL;
    for (Py_ssize_t place = 0; place < size; place++)
        count += names[place] == '\0';
    PyObject *stamps = PyBytes_FromStringAndSize(NULL, count * sizeof(Stamp));
    if (!stamps)
        return NULL;
    char *out = PyBytes_AsString(stamps);
    PyThreadState *thread = PyEval_SaveThread();
    const char *failed = stamp_each(folder, names, count, out);
    int cause = errno;
    PyEval_RestoreThread(thread);
    if (!failed)
        return stamps;
    Py_DECREF(stamps);
    errno = cause;
    return PyErr_SetFromErrnoWithFilename(PyExc_OSError, failed);
}

static PyMethodDef methods[] = {{"stamps", py_stamps, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_stamps", .m_methods = methods};

PyMODINIT_FUNC PyInit__stamps(void) {
    return PyModuleDef_Init(&definition);
}
