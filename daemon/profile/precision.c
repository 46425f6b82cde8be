#include "profile/precision.h"

#include <math.h>

#include <glib.h>

char *precision_format(double value, double error, int decimals)
{
    const int place = error > 0 ? (int)floor(log10(error)) : -decimals;

    if (place <= -decimals)
        return g_strdup_printf("%.*f", decimals, value);

    const double step = pow(10, place);
    // Adding 0 turns -0 into 0.
    return g_strdup_printf("%.*f", MAX(-place, 0), round(value / step) * step + 0.0);
}
