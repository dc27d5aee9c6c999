/* Decodes what a symbol says of its source, whichever runtime it is from. */
#pragma once

#include "symbols/source_table.h"

/* The table is empty if the symbol says nothing, or if its data is damaged. */
source_decoder sources_decode;
