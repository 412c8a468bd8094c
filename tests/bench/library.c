/* A library with so much data that its size alone does not rule it out as an interpreter. */

char library_data[128 << 10] = {1};
