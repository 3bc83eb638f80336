/* The commands of hopseal-client, as options_parse() takes them. */
#pragma once

#include "client/cli/command.h"

extern const struct command client_commands[];
