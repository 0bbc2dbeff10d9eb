// One reduction along the row. STAGE(name) is the name with this stage's number after it.
#include <row>
        STAGE(Lanes) STAGE(totals) = STAGE(no_lanes)();
        for (idx col = member * WIDTH; col < cols; col += team * WIDTH) {
            const int lanes = min(cols - col, (idx)WIDTH);
#include <element>
            STAGE(totals) = STAGE(combine_lanes)(STAGE(totals), value);
        }
        STAGE(tree)[item] = STAGE(fold)(STAGE(totals));
        for (int step = team / 2; step > 0; step /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (member < step)
                STAGE(tree)[item] = STAGE(combine)(STAGE(tree)[item], STAGE(tree)[item + step]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        const STAGE(Total) STAGE(total) = STAGE(tree)[item - member];
