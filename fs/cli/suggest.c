#include "fs/cli/suggest.h"

#include "convert/base/text.h"

enum { MAX_WORD_SIZE = 64, MAX_DISTANCE = 2 };

/* How many letters must be added, dropped or changed. `right` is at most MAX_WORD_SIZE long. */
static size_t edit_distance(const char *left, const char *right)
{
    const size_t size = strnlen(right, MAX_WORD_SIZE);
    size_t row[MAX_WORD_SIZE + 1];
    for (size_t j = 0; j <= MAX_WORD_SIZE; j++)
        row[j] = j;
    for (; *left; left++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= size; j++) {
            const size_t above = row[j];
            row[j] = MIN(MIN(above, row[j - 1]) + 1, diagonal + (*left != right[j - 1]));
            diagonal = above;
        }
    }
    return row[size];
}

void suggestion_consider(struct suggestion *suggestion, const char *candidate)
{
    const size_t distance = edit_distance(suggestion->word, candidate);
    const bool is_close =
        distance <= MIN(MAX_DISTANCE, strlen(candidate) / 2) ||
        (strlen(suggestion->word) > MAX_DISTANCE && starts_with(candidate, suggestion->word));
    if (is_close && (!suggestion->best || distance < suggestion->distance))
        *suggestion = (struct suggestion){suggestion->word, candidate, distance};
}
