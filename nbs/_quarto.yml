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
      text: <script src="/plotly.min.js"></script><link rel="icon" href="data:,">

website:
  title: hypcbm-nb
  search: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Tutorials
        contents: tutorials/*
      - section: Guides
        contents: guides/*
      - section: API
        contents: api/**
