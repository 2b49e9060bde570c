project:
  type: website
  output-dir: _docs

format:
  html:
    theme: default
    toc: true
    code-overflow: wrap
    grid:
      body-width: 1000px
    css: styles.css
    html-math-method: mathml
    include-in-header:
      text: <link rel="icon" href="data:,">

website:
  title: hypcbm-nb
  search: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Tutorials
        contents:
          - tutorials/01_first_model.ipynb
          - tutorials/02_naming_looks.ipynb
          - tutorials/03_backdrop.ipynb
          - tutorials/04_phrases.ipynb
          - tutorials/05_your_classifier.ipynb
          - tutorials/06_cones.ipynb
          - tutorials/07_shipping.ipynb
      - section: Guides
        contents:
          - guides/looks.ipynb
          - guides/phrases.ipynb
          - guides/inputs.ipynb
          - guides/choosing.ipynb
          - guides/checking.ipynb
          - guides/correcting.ipynb
          - guides/explorer.ipynb
          - guides/cli.ipynb
          - guides/deployment.ipynb
          - guides/method.ipynb
          - guides/results.ipynb
          - guides/speed.ipynb
          - guides/papers.ipynb
          - guides/file_format.ipynb
          - guides/contributing.ipynb
      - section: API
        contents: api/**
