/* The formats of frames, in the order in which they are tried. */
#pragma once

#include "fs/tools/logs/frame.h"

/* Tries each format. */
frame_parser parse_frame;
