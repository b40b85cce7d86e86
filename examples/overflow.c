/* Writes past the end of its buffer, to give asan-report something to report. */
#include <stdlib.h>

enum { COUNT = 4 };

static inline void put(volatile int *numbers, int index)
{
    numbers[index] = index;
}

int main(int count, char **arguments)
{
    (void)arguments;
    int *numbers = calloc(COUNT, sizeof *numbers);
    if (!numbers)
        return EXIT_FAILURE;
    put(numbers, COUNT - 1 + count);
    free(numbers);
    return EXIT_SUCCESS;
}
