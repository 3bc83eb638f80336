/* The client's options, from the words that a user would type. */
#pragma once

#include "client/cli/options.h"

#define WORDS(...) ((char *const[]){__VA_ARGS__, NULL})

/* Fails the test if the words are refused. The caller clears the result. */
struct options command_line(char *const *words);
