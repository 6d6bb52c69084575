/* Feeds the fuzz target with cases from standard input, each after its 32-bit length. Prints how many
 * rendered. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

extern size_t rendered_cases;
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(void) {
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
