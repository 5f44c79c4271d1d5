/* A job that writes the time of its first instruction to the FIFO that it is given. */
#include <stdio.h>
#include <time.h>

int main(int argc, char **argv) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    FILE *fifo = argc == 2 ? fopen(argv[1], "w") : NULL;
    if (!fifo) return 1;
    fprintf(fifo, "%lld\n", now.tv_sec * 1000000000LL + now.tv_nsec);
    return fclose(fifo) != 0;
}
