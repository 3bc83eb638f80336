#include "common/audit/record/window.h"

static uint8_t *byte_of(struct window *window, uint64_t number)
{
    return &window->seen[number % WINDOW_SIZE / 8];
}

static uint8_t bit_of(uint64_t number)
{
    return (uint8_t)(1U << number % 8);
}

enum window_result window_admit(struct window *window, uint64_t number)
{
    if (number > window->highest) {
        for (uint64_t i = 0; i < number - window->highest && i < WINDOW_SIZE; i++)
            *byte_of(window, number - i) &= (uint8_t)~bit_of(number - i);
        window->highest = number;
    }
    if (window->highest - number >= WINDOW_SIZE)
        return WINDOW_TOO_OLD;
    if (*byte_of(window, number) & bit_of(number))
        return WINDOW_SEEN;
    *byte_of(window, number) |= bit_of(number);
    return WINDOW_NEW;
}
