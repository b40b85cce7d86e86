#include "convert/dwarf/form.h"

/* NOLINTNEXTLINE(readability-function-size): one case for each form. */
struct form form_describe(uint64_t code, struct dwarf_format format)
{
    switch (code) {
    case DW_FORM_addr:
        return (struct form){format.address_size, VALUE_ADDRESS};
    case DW_FORM_addrx:
    case DW_FORM_GNU_addr_index:
        return (struct form){ENCODING_ULEB, VALUE_ADDRESS_INDEX};
    case DW_FORM_addrx1 ... DW_FORM_addrx4:
        return (struct form){(uint8_t)(code - DW_FORM_addrx1 + 1), VALUE_ADDRESS_INDEX};
    case DW_FORM_LLVM_addrx_offset:
        return (struct form){ENCODING_INDEX_OFFSET, VALUE_ADDRESS_INDEX_OFFSET};
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return (struct form){0, VALUE_NUMBER};
    case DW_FORM_data1:
    case DW_FORM_flag:
        return (struct form){1, VALUE_NUMBER};
    case DW_FORM_data2:
        return (struct form){2, VALUE_NUMBER};
    case DW_FORM_data4:
        return (struct form){4, VALUE_NUMBER};
    case DW_FORM_data8:
        return (struct form){8, VALUE_NUMBER};
    case DW_FORM_data16:
        return (struct form){ENCODING_FIXED_16, VALUE_OTHER};
    case DW_FORM_sdata:
        return (struct form){ENCODING_SLEB, VALUE_NUMBER};
    case DW_FORM_udata:
    case DW_FORM_loclistx:
        return (struct form){ENCODING_ULEB, VALUE_NUMBER};
    case DW_FORM_sec_offset:
        return (struct form){format.offset_size, VALUE_NUMBER};
    case DW_FORM_rnglistx:
        return (struct form){ENCODING_ULEB, VALUE_RANGES_INDEX};
    case DW_FORM_block1:
        return (struct form){ENCODING_BLOCK1, VALUE_OTHER};
    case DW_FORM_block2:
        return (struct form){ENCODING_BLOCK2, VALUE_OTHER};
    case DW_FORM_block4:
        return (struct form){ENCODING_BLOCK4, VALUE_OTHER};
    case DW_FORM_block:
    case DW_FORM_exprloc:
        return (struct form){ENCODING_BLOCK_ULEB, VALUE_OTHER};
    case DW_FORM_string:
        return (struct form){ENCODING_STRING, VALUE_STRING_INLINE};
    case DW_FORM_strp:
        return (struct form){format.offset_size, VALUE_STRING};
    case DW_FORM_line_strp:
        return (struct form){format.offset_size, VALUE_STRING_LINE};
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return (struct form){format.offset_size, VALUE_STRING_SUPPLEMENTARY};
    case DW_FORM_strx:
    case DW_FORM_GNU_str_index:
        return (struct form){ENCODING_ULEB, VALUE_STRING_INDEX};
    case DW_FORM_strx1 ... DW_FORM_strx4:
        return (struct form){(uint8_t)(code - DW_FORM_strx1 + 1), VALUE_STRING_INDEX};
    case DW_FORM_ref1 ... DW_FORM_ref8:
        return (struct form){(uint8_t)(1U << (code - DW_FORM_ref1)), VALUE_REFERENCE_UNIT};
    case DW_FORM_ref_udata:
        return (struct form){ENCODING_ULEB, VALUE_REFERENCE_UNIT};
    case DW_FORM_ref_addr:
        return (struct form){format.version == 2 ? format.address_size : format.offset_size,
                             VALUE_REFERENCE_SECTION};
    case DW_FORM_ref_sup4:
        return (struct form){4, VALUE_REFERENCE_SUPPLEMENTARY};
    case DW_FORM_ref_sup8:
        return (struct form){8, VALUE_REFERENCE_SUPPLEMENTARY};
    case DW_FORM_GNU_ref_alt:
        return (struct form){format.offset_size, VALUE_REFERENCE_SUPPLEMENTARY};
    case DW_FORM_ref_sig8:
        return (struct form){8, VALUE_OTHER};
    case DW_FORM_indirect:
        return (struct form){ENCODING_INDIRECT, VALUE_OTHER};
    default:
        return (struct form){ENCODING_UNKNOWN, VALUE_OTHER};
    }
}
