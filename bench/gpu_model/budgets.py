from collections import defaultdict

BUDGETS = defaultdict(lambda: (10**6, 999))
