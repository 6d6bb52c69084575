/* Copies a row of WIDTH pixels to OFFSET in the second of three scratch pieces of SIZE bytes.
 * Usage: overrun SIZE OFFSET WIDTH */
#include "planes.h"
#include "scratch.h"

enum { PIECES = 3, ROOMY = 4096 };

int main(int argc, char **argv) {
    if (argc != 4)
        return EXIT_FAILURE;
    int size = atoi(argv[1]), offset = atoi(argv[2]), width = atoi(argv[3]);
    static uint8_t row[ROOMY];
    Scratch scratch = {0};
    void *pieces[PIECES];
    /* A larger job comes first, so that the memory around the pieces has been in use. */
    if (!reserve(&scratch, ROOMY) ||
        !reserve_pieces(&scratch, PIECES, (uint64_t[]){size, size, size}, pieces))
        return EXIT_FAILURE;
    copy_plane(width, 1, false, (Plane){row, 0}, (Plane){(uint8_t *)pieces[1] + offset, 0});
    free(scratch.memory);
    return EXIT_SUCCESS;
}
