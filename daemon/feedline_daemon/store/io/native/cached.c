#define _GNU_SOURCE
#include "cached.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "checksum.h"

enum {
    NO_WAIT = 8, /* RWF_NOWAIT, which an old libc lacks, as it does preadv2 */
    CACHE_LINE = 64,
    /* At most so many ranges wait for the disk one by one, before the rest are asked for together. */
    RANGES_BETWEEN_LOOKS = 32,
};

static bool lies_within(uint64_t offset, uint64_t length, uint64_t whole) {
    return offset <= whole && length <= whole - offset;
}

static Location range_of(const Reads *reads, size_t row) {
    Location range;
    memcpy(&range, (const uint8_t *)reads->ranges + row * sizeof range, sizeof range);
    return range;
}

/* NULL if it does not fit. */
static uint8_t *place_of(const Reads *reads, size_t row, size_t length) {
    uint64_t start;
    memcpy(&start, (const uint8_t *)reads->starts + row * sizeof start, sizeof start);
    return lies_within(start, length, reads->out_length) ? reads->out + start : NULL;
}

size_t read_cached(const Reads *reads, const void *descriptors) {
    for (size_t row = 0; row < reads->count; row++) {
        Location range = range_of(reads, row);
        if (!range.length)
            continue;
        int32_t descriptor;
        memcpy(&descriptor, (const uint8_t *)descriptors + row * sizeof descriptor, sizeof descriptor);
        struct iovec cell = {place_of(reads, row, range.length), range.length};
        if (!cell.iov_base || range.offset > INT64_MAX ||
            syscall(SYS_preadv2, (long)descriptor, &cell, 1L, range.offset, 0L, (long)NO_WAIT) !=
                range.length ||
            checksum(reads->simd, cell.iov_base, range.length) != range.checksum)
            return row;
    }
    return reads->count;
}

/* A mapped page raises SIGBUS if its file was cut short, or its disk fails. */
static struct {
    uintptr_t start;
    size_t length;
    sigjmp_buf way_out;
    struct sigaction earlier;
    volatile size_t done;
} guard;

static void on_bus_error(int number, siginfo_t *cause, void *context) {
    (void)context;
    if (cause->si_code > 0 && (uintptr_t)cause->si_addr - guard.start < guard.length)
        siglongjmp(guard.way_out, 1);
    sigaction(number, &guard.earlier, NULL);
    raise(number);
}

static long waits_for_disk(void) {
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) ? 0 : usage.ru_majflt;
}

/* Where the next range with any bytes lies. */
static uintptr_t next_offset(const Reads *reads, size_t row) {
    Location range = {0};
    while (!range.length && ++row < reads->count)
        range = range_of(reads, row);
    return range.offset;
}

/* Meanwhile it asks for `next`, which the processor cannot guess. That may be any address. */
static void copy_range(uint8_t *to, const uint8_t *from, size_t length, uintptr_t next) {
    size_t at = 0;
    for (; at + CACHE_LINE <= length; at += CACHE_LINE) {
        __builtin_prefetch((const void *)(next + at), 0, 2);
        memcpy(to + at, from + at, CACHE_LINE);
    }
    memcpy(to + at, from + at, length - at);
}

static void copy_each(const Reads *reads, const uint8_t *mapping, size_t length) {
    long waits = waits_for_disk();
    for (size_t row = 0, copied = 0; row < reads->count; guard.done = ++row) {
        Location range = range_of(reads, row);
        if (!range.length)
            continue;
        uint8_t *cell = place_of(reads, row, range.length);
        if (!cell || !lies_within(range.offset, range.length, length) ||
            (copied++ % RANGES_BETWEEN_LOOKS == 1 && waits_for_disk() != waits))
            return;
        copy_range(cell, mapping + range.offset, range.length, (uintptr_t)mapping + next_offset(reads, row));
        /* Of the copy, since the file may change at any moment. */
        if (checksum(reads->simd, cell, range.length) != range.checksum)
            return;
    }
}

size_t copy_mapped(const Reads *reads, const uint8_t *mapping, size_t length) {
    struct sigaction handler = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    sigset_t bus_error, blocked;
    sigemptyset(&bus_error);
    sigaddset(&bus_error, SIGBUS);
    guard.start = (uintptr_t)mapping;
    guard.length = length;
    guard.done = 0;
    if (sigaction(SIGBUS, &handler, &guard.earlier))
        return 0;
    sigprocmask(SIG_UNBLOCK, &bus_error, &blocked); /* a blocked one would end the process */
    if (!sigsetjmp(guard.way_out, 0))
        copy_each(reads, mapping, length);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    sigaction(SIGBUS, &guard.earlier, NULL);
    return guard.done;
}
