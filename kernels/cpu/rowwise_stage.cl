// One reduction along the row. STAGE(name) is the name with this stage's number after it.
#include <row>
        STAGE(Lanes) STAGE(totals) = STAGE(no_lanes)();
        for (idx col = 0; col < cols; col += WIDTH) {
            const int lanes = LANES_LEFT(cols - col);
#include <element>
            STAGE(totals) = STAGE(combine_lanes)(STAGE(totals), value);
        }
        const STAGE(Total) STAGE(total) = STAGE(fold)(STAGE(totals));
