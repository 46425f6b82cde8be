// The Content-Security-Policy under which the page and a flame graph run, and nothing else does.
#pragma once

const char *content_policy(void);
