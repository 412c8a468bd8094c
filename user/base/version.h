#pragma once

#define PYBPFPROF_VERSION "0.1.0"
