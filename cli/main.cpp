#include "cli/commands.h"

int main(int argc, char** argv) { return gradiff::run_command_line({argv + 1, argv + argc}); }
