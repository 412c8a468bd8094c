/* Stands in for libFuzzer: runs a target once on each file named. */
#include "fuzz.h"

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
        size_t size_bytes = (size_t)ftell(file);
        AUTO(heap) uint8_t *data = xalloc(size_bytes);
        rewind(file);
        REQUIRE(fread(data, 1, size_bytes, file) == size_bytes);
        fclose(file);
        fprintf(stderr, "replaying %s\n", argv[i]);
        alarm(60);
        LLVMFuzzerTestOneInput(data, size_bytes);
    }
    return 0;
}
