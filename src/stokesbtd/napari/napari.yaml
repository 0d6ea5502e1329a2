name: stokesbtd
display_name: stokesbtd
contributions:
  commands:
    - id: stokesbtd.read
      title: Open stokesbtd results
      python_name: stokesbtd.napari.layers:get_reader
    - id: stokesbtd.analyse
      title: Analyse polarization images
      python_name: stokesbtd.napari.widget:AnalysisWidget
  readers:
    - command: stokesbtd.read
      accepts_directories: true
      filename_patterns: ["*.zarr", "*run.json"]
  widgets:
    - command: stokesbtd.analyse
      display_name: Polarization analysis
