// Numbers with no more digits than their sampling error supports.
#pragma once

// A new string with at most `decimals` decimals, whose last digit that counts is in the place of
// the first digit of `error`: 116077 with an error of 11607 is "120000". An error of 0 is none.
char *precision_format(double value, double error, int decimals);
