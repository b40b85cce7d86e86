#include "discovery/store/xml.h"

#include "convert/base/library.h"
#include "convert/base/text.h"

#include <expat.h>

#define EXPAT_FUNCTIONS(X)                                                                         \
    X(XML_Parse)                                                                                   \
    X(XML_ParserCreate)                                                                            \
    X(XML_ParserFree) X(XML_SetCharacterDataHandler) X(XML_SetElementHandler) X(XML_SetUserData)

DECLARE_LIBRARY(expat, EXPAT_FUNCTIONS)
DEFINE_LIBRARY(expat, EXPAT_FUNCTIONS, "libexpat.so.1")

struct finder {
    const char *name;
    bool is_inside, is_done;
    struct buffer text;
};

static void on_start(void *context, const char *name, const char **attributes)
{
    struct finder *finder = context;
    (void)attributes;
    finder->is_inside = !finder->is_done && strcmp(name, finder->name) == 0;
}

static void on_end(void *context, const char *name)
{
    struct finder *finder = context;
    (void)name;
    finder->is_done |= finder->is_inside;
    finder->is_inside = false;
}

static void on_text(void *context, const char *text, int size)
{
    struct finder *finder = context;
    if (finder->is_inside)
        buffer_append(&finder->text, text, (size_t)size);
}

/* A document may have been cut short, so a fault after the element does not count. */
bool xml_find(const char *document, const char *name, char *out, size_t size, struct error *error)
{
    if (!expat_load(error))
        return false;
    struct finder finder = {.name = name};
    XML_Parser parser = strstr(document, "<!ENTITY") ? NULL : expat.XML_ParserCreate("UTF-8");
    if (parser) {
        expat.XML_SetUserData(parser, &finder);
        expat.XML_SetElementHandler(parser, on_start, on_end);
        expat.XML_SetCharacterDataHandler(parser, on_text);
        expat.XML_Parse(parser, document, (int)strlen(document), XML_TRUE);
        expat.XML_ParserFree(parser);
    }
    if (!finder.is_done || !format_into(out, size, "%s", buffer_string(&finder.text)))
        out[0] = 0;
    buffer_deinit(&finder.text);
    return true;
}
