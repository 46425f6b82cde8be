#include "doctor/findings.h"

static void finding_free(void *item)
{
    struct finding *finding = item;

    g_free(finding->text);
    g_free(finding);
}

GPtrArray *findings_new(void)
{
    return g_ptr_array_new_with_free_func(finding_free);
}

void findings_add(GPtrArray *findings, enum verdict verdict, const char *topic, const char *format,
                  ...)
{
    struct finding *finding = g_new(struct finding, 1);
    va_list arguments;

    va_start(arguments, format);
    *finding = (struct finding){verdict, topic, g_strdup_vprintf(format, arguments)};
    va_end(arguments);
    g_ptr_array_add(findings, finding);
}
