/* A growable array. All zeros is an empty one. Macros that allocate are false on failure. */
#pragma once

#include "convert/base/common.h"

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `extra` more items. */
#define vector_reserve(vector, extra)                                                              \
    (LIKELY((vector)->capacity - (vector)->count >= (extra)) ||                                    \
     vector_grow(&(vector)->items, &(vector)->capacity, (vector)->count, (extra),                  \
                 sizeof(__typeof__(*(vector)->items))))

#define vector_push(vector, ...)                                                                   \
    (vector_reserve(vector, 1) &&                                                                  \
     ((vector)->items[(vector)->count] = (__VA_ARGS__), (vector)->count++, true))

/* Sets the count. New items are not initialised. */
#define vector_resize(vector, size)                                                                \
    ((vector)->count = 0, vector_reserve(vector, size) && ((vector)->count = (size), true))

/* Gives back the room that a vector which has stopped growing does not use. */
#define vector_trim(vector)                                                                        \
    vector_shrink(&(vector)->items, &(vector)->capacity, (vector)->count,                          \
                  sizeof(__typeof__(*(vector)->items)))

#define vector_last(vector) (&(vector)->items[(vector)->count - 1])

#define vector_deinit(vector)                                                                      \
    (free((vector)->items), (vector)->items = NULL, (vector)->count = (vector)->capacity = 0)

#define vector_sort(vector, compare)                                                               \
    ((vector)->count > 1                                                                           \
         ? qsort((vector)->items, (vector)->count, sizeof(__typeof__(*(vector)->items)), compare)  \
         : (void)0)

/* Runs the statement that follows with `item` pointing at each item in turn. */
#define VECTOR_EACH(item, vector)                                                                  \
    for (__typeof__(*(vector)->items) *(item) = (vector)->items;                                   \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

/*
 * The number of leading items, of `count` sorted ones, whose `field` is at most `value`. Which half
 * comes next cannot be predicted, so that is arithmetic instead of a branch.
 */
#define count_up_to(items, count, field, value)                                                    \
    ({                                                                                             \
        size_t low_ = 0;                                                                           \
        for (size_t left_ = (count); left_; left_ /= 2) {                                          \
            const bool is_within_ = (items)[low_ + left_ / 2].field <= (value);                    \
            low_ += (left_ - left_ / 2) & -(size_t)is_within_;                                     \
        }                                                                                          \
        low_;                                                                                      \
    })

/* -1, 0 or 1, for comparison functions. */
#define compare_numbers(left, right) (((left) > (right)) - ((left) < (right)))

bool vector_grow(void *items_pointer, size_t *capacity, size_t count, size_t extra,
                 size_t item_size);
void vector_shrink(void *items_pointer, size_t *capacity, size_t count, size_t item_size);

/* Strings that the list owns. */
typedef VECTOR(char *) string_list;

bool string_list_add(string_list *list, struct text text);
bool string_list_contains(const string_list *list, const char *string);

/* Sorts by bytes and drops repeats. */
void string_list_sort(string_list *list);
void string_list_deinit(string_list *list);
