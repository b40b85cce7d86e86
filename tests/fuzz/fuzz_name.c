/* A name in the mount, held to what fs/resolve/common/name.h promises. */
#include "convert/base/text.h"
#include "fs/resolve/common/name.h"
#include "tests/fuzz/harness.h"

static void check_id(const struct name *name)
{
    const struct build_id_text plain = build_id_format(&name->id);
    struct build_id again;
    promise(build_id_parse(&again, text_of(plain.digits)) && build_id_equal(&again, &name->id),
            "an ID's plain spelling is another ID");
    promise(strspn(name->stem.data, "0123456789abcdefABCDEF-xX{}<>()[]") >= name->stem.size,
            "an ID is not hexadecimal");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *entry = strndup((const char *)data, size);
    const struct name name = name_parse(entry);
    char *stem = strndup(name.stem.data, name.stem.size);
    promise(name.stem.data == entry && name.stem.size <= strlen(entry), "a stem is no prefix");
    promise((name.form == FORM_PLAIN) == (name.stem.size == strlen(entry)), "a suffix is lost");
    promise(name.form == FORM_PLAIN ||
                (stem[0] && strcmp(stem, ".") != 0 && strcmp(stem, "..") != 0),
            "a stem names a folder");
    if (name.id.size)
        check_id(&name);
    char arch[ARCH_NAME_SIZE];
    const size_t length = name_split_arch(stem, arch);
    promise(length == 0 || (stem[length] == '.' && length + 1 + strlen(arch) == strlen(stem)),
            "an architecture is not the last suffix");
    free(stem);
    free(entry);
    return 0;
}
