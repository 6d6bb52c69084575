/* Feeds the fuzz target with cases from standard input, each after its 32-bit length. Prints how many
 * rendered, and writes their results to the file that is named, if any. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

extern size_t rendered_cases;
extern FILE *results;
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int count, char **arguments) {
    if (count > 1 && !(results = fopen(arguments[1], "wb")))
        return EXIT_FAILURE;
    uint32_t size;
    while (fread(&size, sizeof size, 1, stdin) == 1) {
        uint8_t *data = malloc(size);
        if (fread(data, 1, size, stdin) != size)
            return EXIT_FAILURE;
        LLVMFuzzerTestOneInput(data, size);
        free(data);
    }
    printf("%zu\n", rendered_cases);
    return EXIT_SUCCESS;
}
