/* The standard library's exceptions, whose methods are not in the file. */
#include <stdexcept>

#include "gadget.h"

void may_throw(size_t);

//: secure
CHECKED int asks_what(void) {
    try {
        may_throw(0);
    } catch (const std::exception &caught) {
        return caught.what()[0];
    }
    return 0;
}

//: leak pht
CHECKED int indexes_by_the_message(size_t index) {
    try {
        if (index > 99)
            throw std::out_of_range("index");
    } catch (const std::logic_error &caught) {
        size_t first = (uint8_t)caught.what()[0];
        return GADGET(first);
    }
    return 0;
}

//: leak pht
CHECKED int indexes_by_what_was_thrown(void) {
    try {
        may_throw(0);
    } catch (size_t index) {
        return GADGET(index);
    }
    return 0;
}
