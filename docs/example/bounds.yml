# Copy to .github/workflows/, and set the repository variable CONVEX_UNLEARNING to this library's git URL.
name: bounds
on: [push, pull_request]
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"  # the checks need cvxpy, which has no build for 3.15
      - run: pip install "git+$CONVEX_UNLEARNING" pytest
        env:
          CONVEX_UNLEARNING: ${{ vars.CONVEX_UNLEARNING }}
      - run: unlearn verify lemma-2.12 theorem-2.13 --effort quick --out results/paper
      - run: unlearn verify --claims test_mine:ridge_shrinks --out results/mine
      - run: pytest --quiet test_mine.py
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: reports
          path: results
