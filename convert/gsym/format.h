/* The numbers of the GSYM file format, versions 1 and 2. */
#pragma once

enum {
    GSYM_MAGIC = 0x4753594d,
    GSYM_V1_HEADER_SIZE = 48,
    GSYM_V1_MAX_ID_SIZE = 20,
    GSYM_V2_HEADER_SIZE = 20,
    GSYM_V2_ENTRY_SIZE = 20,
    GSYM_RECORD_ALIGNMENT = 4,
};

/* Entries of a version 2 file's directory. */
enum gsym_part {
    GSYM_PART_END,
    GSYM_PART_ADDRESSES,
    GSYM_PART_OFFSETS,
    GSYM_PART_STRINGS,
    GSYM_PART_FILES,
    GSYM_PART_RECORDS,
    GSYM_PART_ID,
    GSYM_PART_COUNT
};

/* Items of a function's record. */
enum gsym_item {
    GSYM_ITEM_END,
    GSYM_ITEM_LINES,
    GSYM_ITEM_INLINES,
    GSYM_ITEM_MERGED,
    GSYM_ITEM_CALL_SITES,
    GSYM_ITEM_COUNT
};

/* Opcodes of a line table. */
enum {
    GSYM_LINE_END,
    GSYM_LINE_SET_FILE,
    GSYM_LINE_ADVANCE_ADDRESS,
    GSYM_LINE_ADVANCE_LINE,
    GSYM_LINE_FIRST_SPECIAL,
    GSYM_LINE_LAST_SPECIAL = 255,
};
