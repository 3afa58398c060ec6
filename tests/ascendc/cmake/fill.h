#pragma once

struct Steps {
    int step;
};
